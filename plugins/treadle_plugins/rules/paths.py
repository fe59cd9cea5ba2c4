"""Matching a file against a rule's path, which is a line of a .gitignore with a choice of anchors."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from pathspec import GitIgnoreSpec

_ANY_FILE = "\0"
"""Stands for whatever a folder holds."""


@dataclass(kw_only=True)
class Folders:
    """Where the paths of one call start from. It owns the links that were followed for that call."""

    cwd: Path
    project: Path
    home: Path
    slot: Path | None = None
    _real: dict[str, str] = field(default_factory=dict, init=False)

    def real(self, path: str) -> str:
        """`os.path.realpath` of an absolute path, which looks at each folder once however many rules ask."""
        if path not in self._real:
            parent, _, name = path.rpartition("/")
            if name in ("", ".", "..") or path.count("/") > 50:
                self._real[path] = os.path.realpath(path)
            else:
                joined = f"{self.real(parent or '/').rstrip('/')}/{name}"
                self._real[path] = os.path.realpath(joined) if os.path.islink(joined) else joined  # noqa: PTH114
        return self._real[path]

    def file(self, name: str) -> "File":
        """The file that a call means by `name`."""
        name = re.sub(r"^(?:~|\$HOME|\$\{HOME})(?=/|$)", lambda _: str(self.home), name.replace("\0", ""))
        given = os.path.join(self.cwd, name)  # noqa: PTH118
        parent, _, last = given.rpartition("/")
        spellings = (given, f"{self.real(parent or '/').rstrip('/')}/{last}", self.real(given))
        paths = [*dict.fromkeys(map(os.path.normpath, spellings))]
        if os.path.isdir(given):  # noqa: PTH112
            paths += [f"{path.rstrip('/')}/{_ANY_FILE}" for path in paths]
        # A slot may lie inside the project, under a name that the project's rules cover.
        in_slot = self.slot and f"{self.real(given)}/".startswith(f"{self.real(str(self.slot))}/")
        roots = (str(self.slot if in_slot else self.project), str(self.cwd))
        return File(paths, [*dict.fromkeys((*roots, *map(self.real, roots)))])


@dataclass(frozen=True)
class File:
    paths: Sequence[str]
    """Its names: as given, and with links followed."""
    roots: Sequence[str]
    """The folders that a relative rule starts from."""


class PathPattern:
    """Case never counts, as in Claude Code: on some file systems `.ENV` is `.env`."""

    def __init__(self, text: str, *, nested: bool, base: Path | None = None) -> None:
        """`base` is what a leading `/` stands for, if not the project. Raises `ValueError`.

        With `nested`, `src/**` and `./.env` also mean those names further down.
        """
        self.is_relative = not text.startswith(("/", "~/"))
        self.exceptions: list[PathPattern] = []
        self._anchor = None
        if text.startswith(("//", "~/")):
            self._anchor, text = text[0], text[1:]
        elif text.startswith("/") and base:
            self._anchor = str(base)
        text = re.sub(r"^(\./)+", "" if nested else "/", text)
        self._fixed = fixed_part(text)
        if nested and re.fullmatch(r"[^/]+/\*\*", text):
            text = f"**/{text}"
        self._regex = _compile(text)

    def covers(self, file: File, folders: Folders) -> bool:
        roots = file.roots
        if self._anchor:
            anchor = str(folders.home) if self._anchor == "~" else self._anchor
            roots = [*{anchor, folders.real(anchor)}]
        for root in roots:
            for name in self._names(file, root, folders):
                if self._regex.search(name) and not self._excepted(name):
                    return True
        return False

    def _names(self, file: File, root: str, folders: Folders) -> list[str]:
        """The file's names from `root`, also by way of a link that the rule itself names."""
        prefix = f"{root.rstrip('/')}/"
        names = [path[len(prefix) :].lower() for path in file.paths if path.startswith(prefix)]
        if self._fixed and (target := folders.real(prefix + self._fixed)) != prefix + self._fixed:
            inside = [path for path in file.paths if f"{path}/".startswith(f"{target}/")]
            names += [(self._fixed + path[len(target) :]).lower() for path in inside]
        return names

    def _excepted(self, name: str) -> bool:
        """As in git, nothing is let out of a folder that is covered as a whole."""
        if not any(exception._regex.search(name) for exception in self.exceptions):
            return False
        folder = name.rpartition("/")[0]
        return not (folder and self._regex.search(f"{folder}/{_ANY_FILE}"))


def _compile(line: str) -> re.Pattern[str]:
    # Git never enters a folder that `docs/*` covers, so what lies further down is covered as well.
    line = re.sub(r"/\*$", "/**", line.lower())
    with suppress(re.error):
        for pattern in GitIgnoreSpec.from_lines([re.sub("^[#!]", r"\\\g<0>", line)]).patterns:
            if pattern.regex:
                return pattern.regex
    raise ValueError("no .gitignore could hold its path. For all files, write `**`")


def fixed_part(pattern: str) -> str:
    """The folders and the name that come before any wildcard."""
    return "/".join(takewhile(lambda part: not re.search(r"[*?[\\]", part), pattern.strip("/").split("/")))
