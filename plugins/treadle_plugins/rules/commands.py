"""Matching a command line against the pattern of a `Bash(...)` rule."""

import re
import shlex
from fnmatch import translate
from typing import TYPE_CHECKING

from treadle_plugins.rules.words import Words, spelled

if TYPE_CHECKING:
    from treadle_plugins.rules.shell import Line


class CommandPattern:
    def __init__(self, text: str) -> None:
        text = re.sub(r":\*$", " *", text)
        try:
            words = shlex.split(" ".join(text.split()))
        except ValueError:  # A lone quote is part of a word, as in `echo don't *`.
            words = text.split()
        plain = " ".join(words)
        bare = [plain.removesuffix(" *")] if plain.count("*") == 1 else []
        self._command = wildcards(plain, *bare)
        self._statement = wildcards(_squeezed(text)) if re.search("[|;&<>]", text) else None
        self._leading = plain.partition("*")[0].split(" ")
        self._is_open = "*" in plain

    def matches(self, line: "Line") -> bool:
        if self._statement and any(self._statement.match(_squeezed(text)) for text in line.statements):
            return True
        return any(map(self._command.match, line.spellings))

    def doubt(self, line: "Line") -> str | None:
        """Why the line may match once the shell runs it, although its text does not."""
        if line.fault or line.hidden:
            return line.fault or line.hidden
        for words in line.expanding:
            if self._could_match(words):
                return f"only the shell can tell what `{spelled(words):.80}` runs"
        return None

    def _could_match(self, words: Words) -> bool:
        """Whether an expansion stands where the pattern spells a word out, and the words around it fit."""
        whole, begun = self._leading, ""
        if self._is_open:
            *whole, begun = whole
        expands = False
        for word, wanted in zip(words, whole, strict=False):
            if not word.could_be(wanted):
                return False
            if word.splits:
                return True
            expands = expands or word.start is not None
        rest = words[len(whole) :]
        if len(words) < len(whole):
            return False
        if not self._is_open:
            return (expands or bool(rest)) and all(word.splits for word in rest)
        if not begun:
            return expands or (not whole and words[0].start is not None)
        if rest and (start := rest[0].start) is not None:
            return rest[0].could_be(begun) or (expands and start.startswith(begun))
        return expands and bool(rest) and rest[0].text.startswith(begun)


def wildcards(*patterns: str) -> re.Pattern[str]:
    """Matches the whole of a text that fits one of the patterns. Only `*` is special in them."""
    return re.compile("|".join(translate(re.sub(r"[?[]", r"[\g<0>]", pattern)) for pattern in patterns))


def _squeezed(text: str) -> str:
    """With one space between words, and none around operators."""
    return re.sub(r" ?([|;&<>]) ?", r"\1", " ".join(text.split()))
