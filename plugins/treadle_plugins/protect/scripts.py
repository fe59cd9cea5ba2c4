"""Which files a shell command runs, as far as its words tell.

A file that is only an argument, as in `pytest tests/test_a.py`, is what tasks are meant to change.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

_TOP = re.compile(
    r"\$(PWD|CLAUDE_PROJECT_DIR)\b|\$\{(PWD|CLAUDE_PROJECT_DIR)(:-[^}]*)?\}"
    r"|(\$\(|`)(pwd|git rev-parse --show-toplevel)[)`]"
)
_OPERATORS = "();|&`<>\n"
_SHELL_SCRIPT = re.compile(r"\S+\.(ba|z)?sh")
# What may stand before a program: a keyword, a variable's value, or a wrapper's number.
_PREAMBLE = re.compile(r"[!{]|if|then|elif|else|while|until|do|\w+=.*|[\d.]+[smhd]?", re.DOTALL)

# Each program that runs its first argument, with those of its options that take a value.
_SHELLS = dict.fromkeys(("sh", "bash", "dash", "zsh", "ksh", ".", "source"), r"[-+]\w*[oO]")
_INTERPRETERS = {
    **_SHELLS,
    **dict.fromkeys(("python", "pypy"), "-[WX]"),
    **dict.fromkeys(("node", "tsx", "ts-node", "bun", "deno"), "-r|--(require|import|loader)"),
    **dict.fromkeys(("ruby", "perl", "php", "lua", "Rscript", "pwsh", "elixir", "julia"), "-I"),
}
_WRAPPERS = {
    **dict.fromkeys(("exec", "command", "time", "nohup", "setsid", "stdbuf", "nice", "xvfb-run"), ""),
    "env": "-u",
    "timeout": "-[sk]",
    "xargs": "-I",
    "npx": "-p|--package",
}
# These do so after the word `run` or `exec`.
_RUNNERS = dict.fromkeys(
    ("uv", "poetry", "pdm", "pipenv", "hatch", "pixi", "coverage", "bundle", "pnpm", "yarn", "go"),
    "-p|--(extra|group|with|python|package|project|env-file|source|rcfile)",
)


def scripts_in(command: str) -> list[str]:
    """Their paths, from where the command starts. They may have wildcards, and need not exist."""
    folders, found = ["."], list[str]()
    for words in _simple_commands(_TOP.sub(".", command)):
        if words[0] in ("cd", "pushd"):
            # A subshell may have ended since, so every folder so far stays a candidate.
            folders += dict.fromkeys(posixpath.join(start, words[-1]) for start in (".", folders[-1]))
            continue
        values = (re.sub(r"^[\w-]+=", "", word) for word in words)
        names = [*_run_by(words), *filter(_SHELL_SCRIPT.fullmatch, values)]
        found += (posixpath.join(folder, name) for name in names for folder in folders)
    return [*dict.fromkeys(str(PurePosixPath(name)) for name in found if "$" not in name)]


def _simple_commands(command: str) -> Iterator[list[str]]:
    """The words of each, without the files that it writes to."""
    words: list[str] = []
    is_output = False
    for token in _tokens(command.replace("\\\n", "")):
        if token.strip(_OPERATORS):
            if not is_output:
                words.append(token)
            if "$(" in token:  # It is in quotes, so it has come as one word.
                yield from _simple_commands(token.partition("$(")[2])
        elif words and token.strip("<") and ">" not in token:
            yield words
            words = []
        is_output = ">" in token and not token.strip(_OPERATORS)
    if words:
        yield words


def _tokens(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return [*lexer]
    except ValueError:  # A comment or a here-document may have a lone quote.
        return _tokens(re.sub(r"""['"\\]""", "", command))


def _run_by(words: Sequence[str], *, needs_slash: bool = True) -> Iterator[str]:
    """The shell looks for a program with no slash on PATH, and a runner such as `uv run` also here."""
    while words and _PREAMBLE.fullmatch(words[0]):
        words = words[1:]
    if not words:
        return
    program, *arguments = words
    if "/" in program or (not needs_slash and "." in program):
        yield program
    name = re.sub(r"(?<=[a-z])[\d.]+$", "", posixpath.basename(program))
    if name in _INTERPRETERS:
        yield from _interpreted(name, arguments)
    elif name in _WRAPPERS:
        yield from _run_by(_after_options(arguments, _WRAPPERS[name]))
    elif name in _RUNNERS:
        rest = _after_options(arguments, _RUNNERS[name])
        if rest and rest[0] in ("run", "exec"):
            yield from _run_by(_after_options(rest[1:], _RUNNERS[name]), needs_slash=False)


def _interpreted(name: str, arguments: Sequence[str]) -> Iterator[str]:
    if name in ("bun", "deno") and arguments and arguments[0] == "run":
        arguments = arguments[1:]
    rest = _after_options(arguments, _INTERPRETERS[name])
    options = arguments[: len(arguments) - len(rest)]
    if not rest or "--test" in options:
        return
    last = options[-1] if options else ""
    if name in _SHELLS:
        is_text = any(re.fullmatch(r"-[a-z]*c[a-z]*", option) for option in options)
        yield from scripts_in(rest[0]) if is_text else rest[:1]
    elif name in ("python", "pypy") and re.fullmatch(r"-[a-zA-Z]*m", last):
        # Python looks in the working folder first, so a new `pytest.py` there would be the whole gate.
        module = rest[0].replace(".", "/")
        yield from (f"{module}.py", f"{module}/__init__.py", f"{module}/__main__.py")
        yield from _run_by(rest)
    elif name in ("bun", "deno") and "." not in rest[0]:
        return  # It is a subcommand, such as `test`, and not the folder of that name.
    elif last not in ("-c", "-e"):
        yield rest[0]


def _after_options(arguments: Sequence[str], with_value: str) -> Sequence[str]:
    while arguments and arguments[0].startswith(("-", "+")):
        arguments = arguments[2 if re.fullmatch(with_value, arguments[0]) else 1 :]
    return arguments
