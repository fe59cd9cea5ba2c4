"""Whether a change to a path changes what some patterns name, directly or through a link."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from pathspec import PathSpec

MAX_LINKS = 40
"""In one path, as on Linux. It ends a loop of links."""
_WILDCARD = re.compile(r"[*?\[\\]")


class Selection:
    """Owns the paths that patterns, written as in `.gitignore`, select in a tree that has these links."""

    def __init__(self, patterns: Sequence[str], links: Mapping[str, str] | None = None) -> None:
        self._links = {_folded(name): _folded(target) for name, target in (links or {}).items()}
        self._ways: set[str] = set()
        """The folders and links that lead to a selected path. Each could be made to lead elsewhere."""
        lines = [line for pattern in patterns for line in self._spellings(_folded(pattern))]
        self._spec = _spec(lines)
        unfollowed = set(self._links)
        while selected := {link for link in unfollowed if self._spec.match_file(link)}:
            unfollowed -= selected
            lines += (exactly(target) for link in selected if (target := self._follow(link)))
            self._spec = _spec(lines)

    def __contains__(self, path: str) -> bool:
        name = _folded(path)
        return name in self._ways or self._spec.match_file(name)

    def among(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if path in self]

    def _spellings(self, pattern: str) -> Iterable[str]:
        """The pattern, and the same from where its leading folders really are."""
        pattern = re.sub(r"^(!?)\./", r"\1/", pattern)
        yield pattern
        if pattern.startswith("!"):
            return
        parts = pattern.strip("/").split("/")
        fixed = next((n for n, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
        start = "/".join(parts[:fixed])
        if (real := self._follow(start)) not in (None, start):
            yield "/".join([exactly(real).rstrip("/"), *parts[fixed:]])

    def _follow(self, path: str) -> str | None:
        """Where the path leads, unless that is out of the repository or nowhere."""
        place, ahead, followed = "", path.split("/"), 0
        while ahead:
            place = posixpath.normpath(posixpath.join(place, ahead.pop(0)))
            if place == ".." or followed > MAX_LINKS:
                return None
            self._ways.add(place)
            if (target := self._links.get(place)) is not None:
                if target.startswith("/"):
                    return None
                place, ahead, followed = posixpath.dirname(place), [*target.split("/"), *ahead], followed + 1
        return "" if place == "." else place


def exactly(path: str) -> str:
    """The pattern for just this path from the top, and for all beneath it."""
    return "/" + re.sub(r"[*?\[\\]| $", r"\\\g<0>", path)


def pattern_problem(pattern: str) -> str | None:
    if not pattern.strip("!./ ") or pattern.startswith(("#", "~")) or ".." in PurePosixPath(pattern).parts:
        return "it names no file in the repository"
    if re.search(r"\{.*,.*\}", pattern):
        return "braces are not expanded, so give each pattern by itself"
    try:
        if _spec([pattern]).patterns[0].include is None:
            return "it can match nothing"
    except (ValueError, re.error) as error:
        return str(error)
    return None


def _spec(lines: Iterable[str]) -> PathSpec:  # type: ignore[type-arg]
    return PathSpec.from_lines("gitignore", lines)


def _folded(name: str) -> str:
    """Some file systems take these spellings for one name. And no wildcard would match a line break."""
    return unicodedata.normalize("NFC", name).casefold().replace("\n", "\N{SYMBOL FOR NEWLINE}")
