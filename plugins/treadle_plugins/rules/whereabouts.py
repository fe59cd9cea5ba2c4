"""The folder that a script has reached, by `cd`, `pushd` and `popd`."""

import os
import re
from dataclasses import dataclass

from treadle_plugins.rules.programs import Options
from treadle_plugins.rules.words import Word, Words

_MOST_GUESSES = 8
_FROM_HOME = re.compile(r"~|\$\{?HOME\b")

Guesses = tuple[str, ...]
"""What one folder may be, from the folder in which the call began."""


@dataclass(frozen=True)
class Whereabouts:
    here: Guesses = ("",)
    previous: Guesses = ("",)
    stack: tuple[Guesses, ...] = ()

    def paths(self, name: str) -> Guesses:
        if _FROM_HOME.match(name):
            return (name,)
        return tuple(dict.fromkeys(os.path.join(folder, name) for folder in self.here))  # noqa: PTH118

    def after(self, command: Words) -> "Whereabouts":
        program = command[0].text
        if program not in ("cd", "pushd", "popd"):
            return self
        operands = command[-1:] if command[-1].text == "-" else Options().after(command[1:])
        if program == "cd":
            return Whereabouts(self._folder(operands[0] if operands else Word("~")), self.here, self.stack)
        if program == "pushd" and operands:
            return Whereabouts(self._folder(operands[0]), self.here, (self.here, *self.stack))
        if not self.stack:
            return self
        top, *rest = self.stack
        return Whereabouts(top, self.here, (self.here, *rest) if program == "pushd" else (*rest,))

    def _folder(self, word: Word) -> Guesses:
        if word.text in ("-", "$OLDPWD"):
            return self.previous
        if word.start != "" or _FROM_HOME.match(word.text):
            return self.paths(word.text)
        # Only the shell can tell. It is mostly the project's top, this folder or one in it.
        return tuple(dict.fromkeys(("", *self.paths("$folder"), *self.here)))[:_MOST_GUESSES]
