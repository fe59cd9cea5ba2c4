"""The matcher `path`, whose globs are relative to the agent's slot."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any

# Each of these is a valid name for a file, so as a glob it would match nothing and switch a guard off.
_SLIPS = {
    r"^\s*$": "it is empty",
    r"^\s|\s$": "it starts or ends with a space",
    r"\0": "no file's name has a NUL",
    r"^\^|\$$|\\[.dw]|\.\+|\(.*\|.*\)": "it looks like a regex: pass re.compile(...) for one",
    r"\\": "folders are separated by /, and [*] stands for a plain star",
    r"\{.*\}|[|;,\n]|[*/] +\S*[*/]": 'give a tuple for several globs, as in path=("*.js", "*.ts")',
    r"^!": "a glob cannot be negated: test e.path in the hook",
    r"^\$|^~[^/]": "only ~/ is expanded",
    r"(^|/)\.\.(/|$)": "paths are compared with no .. in them: give an absolute glob for what is outside",
    r"[^/]\*\*|\*\*[^/]": "** must be a whole part of the path, as in tests/**/*.py",
    r"\[[^\]]*$": "a [ is not closed",
    r"^(Read|Edit|Write)\(.*\)$": "it is written as a rule: give the glob alone",
}


def glob_problem(glob: str) -> str | None:
    """Why this cannot be the glob that was meant."""
    return next((why for slip, why in _SLIPS.items() if re.search(slip, glob)), None)


@dataclass(frozen=True)
class _Reading:
    """One way to read a glob: a folder or file by name, and the parts with wildcards that follow it."""

    start: PurePath
    parts: Sequence[str]

    @classmethod
    def of(cls, glob: PurePath) -> "_Reading":
        plain = [*takewhile(lambda part: not re.search(r"[*?\[]", part), glob.parts)]
        return cls(PurePath(*plain), glob.parts[len(plain) :])

    def covers(self, path: Path, root: Path) -> bool:
        # The call's path has its links followed, so those that the glob names must be followed too.
        start = Path(os.path.realpath(root / self.start)).parts
        return path.parts[: len(start)] == start and _fits(path.parts[len(start) :], self.parts)


class PathMatcher:
    """Tests a call's `path`. It owns the memory of whether its globs have been checked against a slot."""

    def __init__(self, wanted: Sequence[object], tell: Callable[[str], None]) -> None:
        self._unchecked = [os.fspath(one) for one in wanted if isinstance(one, str | PurePath)]
        self._readings = [reading for glob in self._unchecked for reading in _readings(glob)]
        self._regexes = [one for one in wanted if isinstance(one, re.Pattern)]
        self._wants_no_file = None in wanted
        self._tell = tell

    def __call__(self, e: Any) -> bool:
        if (path := e.path) is None:
            return self._wants_no_file
        root = Path(e.slot or e.cwd)
        while self._unchecked:
            if doubt := _doubt(self._unchecked.pop(0), root):
                self._tell(doubt)
        return any(reading.covers(path, root) for reading in self._readings) or any(
            regex.search(name) for regex in self._regexes for name in _names(path, root)
        )


def _readings(glob: str) -> Iterator[_Reading]:
    if glob.startswith("~"):
        yield _Reading.of(Path(glob).expanduser())
        return
    # In a .gitignore a leading slash means the slot's top, and anywhere else it means the machine's.
    yield _Reading.of(PurePath(glob.lstrip("/")))
    if glob.startswith("/"):
        yield _Reading.of(PurePath("/", glob.lstrip("/")))
    elif "/" not in glob.rstrip("/"):
        yield _Reading.of(PurePath("**", glob))


def _fits(names: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether `names` begins with what `parts` describe, so that a folder covers all that is in it."""
    if not parts:
        return True
    if parts[0] == "**":
        return any(_fits(names[skipped:], parts[1:]) for skipped in range(len(names) + 1))
    # Web frameworks have folders such as [id], so a part also matches its own spelling.
    return (
        bool(names)
        and (names[0] == parts[0] or fnmatchcase(names[0], parts[0].replace("[^", "[!")))
        and _fits(names[1:], parts[1:])
    )


def _names(path: Path, root: Path) -> Iterator[str]:
    yield str(path)
    if path.is_relative_to(real_root := os.path.realpath(root)):
        yield str(path.relative_to(real_root))


def _doubt(glob: str, root: Path) -> str | None:
    """A misspelt folder is a valid glob, so all that can be done is to say that it is not there."""
    if "/" not in glob.rstrip("/"):
        return None
    starts = [root / reading.start for reading in _readings(glob)]
    if any(map(os.path.lexists, starts)):
        return None
    missing = starts[-1]
    while not os.path.lexists(missing.parent):
        missing = missing.parent
    _, folders, files = next(os.walk(missing.parent), ("", [], []))
    by_lower = {name.lower(): name for name in (*folders, *files)}
    near = get_close_matches(missing.name.lower(), by_lower, n=1)
    guess = f" Did you mean {by_lower[near[0]]!r}?" if near else ""
    return f"path={glob!r} matches nothing yet, as there is no {missing}.{guess}"
