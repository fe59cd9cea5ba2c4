"""Which files an agent wrote itself, as against those that its builds and test runs left.

A file counts if a tool call names it as a place to write, and it changes during that call.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from treadle import ToolCall

_FILE_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
# What these print is the agent's own text. What any other program prints is a log or a build product.
_PRINTERS = {"", ":", "echo", "printf", "cat", "sed", "awk", "base64", "head", "tail", "jq", "done", "}"}
_COPIERS = {"cp", "mv", "ln", "install", "rsync"}
_LEADING = {"do", "then", "else", "if", "while", "until", "!", "{", "command", "env", "git"}
_HEREDOC = re.compile(r"<<-?\s*['\"\\]?(\w+)['\"]?([^\n]*)\n.*?^\s*\1$", re.DOTALL | re.MULTILINE)
_IN_A_SCRIPT = re.compile(
    r"""(?:open\(\s*\\?['"]([^'"\\\n]+)\\?['"]\s*,\s*(?:mode=)?\\?['"][wax]"""
    r"""|\(\s*\\?['"]([^'"\\\n]+)\\?['"]\s*\)\.write_"""
    r"""|writeFile(?:Sync)?\(\s*\\?['"]([^'"\\\n]+))"""
)
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)|\$\{[^{}]*\}")
# What a command prints, and a quoted escape, are known only to the shell.
_COMPUTED = re.compile(r"\$\([^()]*\)|`[^`\n]*`|\$'\\[^'\s]+'|\$'[^'\s\\]+\\[^'\s]+'")
_ESCAPED = re.compile(r"\[([*?[])\]")
_MOST_FILES = 1000
"""Of one pattern or one copied folder."""


@contextmanager
def watching(call: ToolCall, slot: Path, written: set[Path]) -> Iterator[None]:
    """Around a tool call. Adds to `written` what it writes, as paths from the top of the slot."""
    patterns = _patterns(call.tool, call.input, slot / (call.cwd or ""))
    before = _stamps(patterns, slot)
    try:
        yield
    finally:
        written.update(path for path, stamp in _stamps(patterns, slot).items() if before.get(path) != stamp)


def _patterns(tool: str, arguments: Mapping[str, object], cwd: Path) -> list[str]:
    if tool in _FILE_TOOLS:
        name = arguments.get("file_path") or arguments.get("notebook_path")
        return [glob.escape(str(cwd / name))] if isinstance(name, str) else []
    command = arguments.get("command")
    return list(_shell_targets(command, cwd)) if tool == "Bash" and isinstance(command, str) else []


def _shell_targets(command: str, cwd: Path) -> Iterator[str]:
    folder, variables, prints = cwd, {"PWD": str(cwd)}, True
    folders = {cwd}
    for words, redirects, is_piped in _commands(command):
        while words and (words[0] in _LEADING or re.match(r"\w+=", words[0])):
            name, _, value = words.pop(0).partition("=")
            variables[name] = _expand(value, variables)
        program = words[0].rpartition("/")[2] if words else ""
        operands = [_expand(word, variables) for word in words[1:] if not word.startswith("-")]
        prints = prints if is_piped else program in _PRINTERS
        targets = [_expand(word, variables) for word in redirects] if prints else []
        if program == "cd" and operands:
            folders.add(folder := folder / operands[0])
        elif program == "touch" or (program == "tee" and prints):
            targets += operands
        elif program in ("sed", "perl") and any(re.match(r"-\w*i", word) for word in words):
            targets += operands[1:]
        elif program in _COPIERS and operands:
            targets += _copies(operands[:-1], operands[-1], folder)
        # A `cd` in a subshell ends with it, so every folder so far is tried.
        for target in targets:
            yield from (_pattern(place, target) for place in folders)
    for found in _IN_A_SCRIPT.findall(command):
        yield from (glob.escape(str(place / "".join(found))) for place in folders)


def _commands(command: str) -> Iterator[tuple[list[str], list[str], bool]]:
    """Each simple command's words, the files that its stdout goes to, and whether it reads from a pipe."""
    text = _COMPUTED.sub("*", _HEREDOC.sub(r"\2", command).replace("\\\n", ""))
    lexer = shlex.shlex(re.sub(r"(?m)^\s*#.*", "", text), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    tokens: list[str] = []
    with suppress(ValueError):  # After a quote that is never closed, the words so far still count.
        tokens.extend(lexer)
    words: list[str] = []
    redirects: list[str] = []
    is_piped, previous = False, ""
    for token in (*tokens, ";"):
        if not re.fullmatch(r"[();<>|&\n]+", token):
            if previous.endswith((">", ">|")):
                redirects.append(token)
            elif not previous.endswith(("<", ">&")):
                words.append(token)
            token = ""
        elif not re.search("[<>]", token):
            yield words, redirects, is_piped
            words, redirects, is_piped = [], [], token.strip("()\n") == "|"
        previous = token


def _copies(sources: list[str], destination: str, folder: Path) -> list[str]:
    """Where `cp` and its like put things, with all that a copied folder holds."""
    places = [f"{destination}/{Path(source).name}" for source in sources]
    if not os.path.isdir(folder / destination):  # noqa: PTH112 (pathlib's raises for a name that is too long)
        places.append(destination)
    return [pattern for place in places for pattern in (place, f"{place}/**")]


def _expand(word: str, variables: Mapping[str, str]) -> str:
    """A value that only the shell knows could be any name."""
    return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], "*"), word)


def _pattern(folder: Path, word: str) -> str:
    # Brackets are taken literally: they are commoner in names, such as `[id].tsx`, than as wildcards.
    return str(folder / re.sub(r"\{[^{}]*,[^{}]*\}", "*", word)).replace("[", "[[]")


def _stamps(patterns: list[str], slot: Path) -> dict[Path, tuple[int, int, int]]:
    stamps = {}
    for pattern in patterns:
        if not os.path.normpath(_ESCAPED.sub(r"\1", pattern)).startswith(f"{slot}/"):
            continue
        with suppress(OSError, ValueError):
            for name in islice(glob.iglob(pattern, recursive=True, include_hidden=True), _MOST_FILES):  # noqa: PTH207
                path = Path(name).parent.resolve() / Path(name).name
                if path.is_relative_to(slot) and (path.is_symlink() or path.is_file()):
                    found = path.lstat()
                    stamps[path.relative_to(slot)] = (found.st_ino, found.st_size, found.st_ctime_ns)
    return stamps
