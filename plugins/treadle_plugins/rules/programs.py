"""Which well-known programs run another command, and where it stands in their arguments."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from treadle_plugins.rules.words import Word, Words, spelled


@dataclass(frozen=True)
class Options:
    """The options of a program that take a value, and so hide the word after them."""

    short: str = ""
    long: str = ""
    operands: int = 0
    """How many words stand between the options and the command, as the duration does for `timeout`."""

    def after(self, args: Words) -> Words:
        at = 0
        while at < len(args) and (option := args[at].text).startswith("-"):
            at += 2 if self._takes_next(option) else 1
            if option == "--":
                break
        return args[at + self.operands :]

    def _takes_next(self, option: str) -> bool:
        if option.startswith("--"):
            return option[2:] in self.long.split()
        valued = [at for at, letter in enumerate(option) if letter in self.short]
        return valued[:1] == [len(option) - 1]


# The parser takes a keyword for a program's name where it does not expect one, as in `time { make; }`.
_KEYWORDS = ("!", "{", "coproc", "do", "elif", "else", "if", "then", "until", "while")
_WRAPPERS = {
    **dict.fromkeys((*_KEYWORDS, "builtin", "busybox", "command", "noglob", "nohup", "setsid"), Options()),
    "chrt": Options(operands=1),
    "doas": Options("Cu"),
    "env": Options("aCu", "argv0 chdir unset"),
    "exec": Options("a"),
    "flock": Options("Ew", "conflict-exit-code timeout wait", operands=1),
    "ionice": Options("cn", "class classdata"),
    "nice": Options("n", "adjustment"),
    "stdbuf": Options("eio", "error input output"),
    "sudo": Options(
        "CDghpRrTtUu", "chdir chroot close-from command-timeout group host prompt role type user"
    ),
    "taskset": Options(operands=1),
    "time": Options("fo", "format output"),
    "timeout": Options("ks", "kill-after signal", operands=1),
    "xargs": Options("adEILnPs", "arg-file delimiter max-args max-chars max-procs process-slot-var"),
}
_GIT = Options("Cc", "config-env git-dir namespace work-tree")
_SHELLS = ("ash", "bash", "dash", "ksh", "sh", "zsh")
_SHELL_OPTIONS = Options("oO", "init-file rcfile")
_STDIN = ("/dev/stdin", "/dev/fd/0")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
FROM_INPUT = Word("...", start="")


def name_of(program: Word) -> Word:
    """A program without its folder, so that `/bin/rm` and `"$VENV/bin/pip"` are `rm` and `pip`."""
    name = program.text.rpartition("/")[2]
    expands = program.start is not None and (name == program.text or re.search(r"[$`)}]", name))
    if expands or re.search(r"[*?]|\[.+]|\{.*}", name):
        return Word(program.text, start="", splits=program.splits or not expands)
    return Word(name)


def commands_in(words: Words) -> Iterator[Words]:
    """The command itself, its plainer spellings, and each command that it runs for its caller."""
    if not words:
        return
    if _ASSIGNMENT.match(words[0].text):
        yield (Word(spelled(words)),)  # for a rule that spells the assignment out
        yield from commands_in(tuple(dropwhile(lambda word: _ASSIGNMENT.match(word.text), words)))
        return
    program, args = name_of(words[0]), words[1:]
    if program.text != words[0].text:
        yield (Word(words[0].text), *args)
    yield (program, *args)
    if program.text == "git" and (rest := _GIT.after(args)) != args:
        yield (program, *rest)
    for inner in _wrapped(program.text, args):
        yield from commands_in(inner)


def _wrapped(program: str, args: Words) -> Iterator[Words]:
    if program == "find":
        rest = iter(args)
        for word in rest:
            if word.text in ("-exec", "-execdir", "-ok", "-okdir"):
                yield tuple(takewhile(lambda word: word.text not in (";", "+"), rest))
    elif program == "command" and args and re.fullmatch("-p?[vV]", args[0].text):
        return  # It only looks the name up.
    elif program in _WRAPPERS and (inner := _WRAPPERS[program].after(args)):
        yield inner
        if program == "xargs":
            yield (*inner, FROM_INPUT)


def script_of(words: Words, stdin: str | None) -> str | Word | None:
    """The shell text that a command runs, as `bash -c` does. A word stands for text that cannot be known."""
    program, args = words[0].text, words[1:]
    if program in _SHELLS:
        return _script_of_shell(words, stdin)
    if program in ("source", ".") and args:
        return _script_in_file(args[0], stdin)
    if program == "eval":
        return spelled(Options().after(args))
    if program == "watch":
        return spelled(Options("nq", "equexit interval").after(args))
    if program == "trap":
        return spelled(Options().after(args)[:1])
    for at, word in enumerate(args[:-1] if program in ("env", "flock", "script", "su") else ()):
        if program == "env" and word.text in ("-S", "--split-string"):
            return f"env {args[at + 1].text} {shlex.join(word.text for word in args[at + 2 :])}"
        if program != "env" and re.fullmatch("-[a-z]*c|--command", word.text):
            return args[at + 1].text
    return None


def _script_of_shell(words: Words, stdin: str | None) -> str | Word | None:
    args = tuple(Word(f"-{word.text[1:]}") if word.text.startswith("+") else word for word in words[1:])
    operands = _SHELL_OPTIONS.after(args)
    options = [word.text for word in args[: len(args) - len(operands)]]
    letters = "".join(option for option in options if re.match(r"-\w", option))
    if "n" in letters or "--version" in options or "--help" in options:
        return None
    if "c" in letters:
        return operands[0].text if operands and operands[0] != FROM_INPUT else words[0]
    if operands and "s" not in letters:
        return _script_in_file(operands[0], stdin)
    return words[0] if stdin is None else stdin


def _script_in_file(file: Word, stdin: str | None) -> str | Word | None:
    if file.text in _STDIN:
        return file if stdin is None else stdin
    return file if file.text.startswith("<(") else None
