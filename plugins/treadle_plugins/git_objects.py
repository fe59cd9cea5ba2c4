"""Reading a repository's commits and trees."""

import hashlib
import os
import re
import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, NamedTuple

from treadle_plugins.git import Git, GitError, in_groups, object_format, remember, shown
from treadle_plugins.git_batch import Batch

LINK, SUBMODULE = "120000", "160000"
"""Modes."""
_RAW = ("-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none")
_LONGEST_LINE, _LONGEST_MESSAGE, _MOST_REMEMBERED = 16, 1 << 14, 100
_MOST_AT_ONCE = 50
"""So many requests fit in the smallest pipe. They must, because no answer is read until all are sent."""
_CHUNK = 1 << 16
_CHANGE = re.compile(r":(\d+) (\d+) (\w+) (\w+) (\w+)\0([^\0]*)\0")


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    parents: tuple[str, ...]
    message: bytes | None = None
    """None if it is long, or not meant as UTF-8."""


class Difference(NamedTuple):
    """At one path. The mode of a side that lacks it is all zeros. A rename is a deletion and an addition."""

    old_mode: str
    new_mode: str
    old_id: str
    new_id: str
    status: str
    path: str


class ObjectReader:
    """Owns the git processes that read one repository. Its calls raise `GitError`."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._objects = Batch(git, "cat-file", "--batch-command")
        self._comparers: dict[tuple[str, ...], Batch] = {}
        self._end = f"end {secrets.token_hex(16)}\n"
        """Git repeats a line that names no object, and no file can be named after this one."""
        self._commits: dict[str, Commit] = {}
        self._differences: dict[tuple[str, ...], list[Difference]] = {}

    async def find(self, name: str) -> str | None:
        """The id of the object that `name` stands for, if it is here."""
        if _fits_a_line(name):
            async with self._objects.answer_to(f"info {name}\n") as answer:
                id, *_, size = (await answer.receive_until(b"\n", sys.maxsize)).split(b" ")
            if size.isdigit():
                return id.decode()
        return None

    async def total_size(self, ids: Sequence[str]) -> int:
        """In bytes, of those that are here."""
        total = 0
        for some in in_groups(ids, _MOST_AT_ONCE):
            async with self._objects.answer_to("".join(f"info {id}\n" for id in some)) as answer:
                sizes = [(await answer.receive_until(b"\n", sys.maxsize)).split(b" ")[-1] for _ in some]
            total += sum(int(size) for size in sizes if size.isdigit())
        return total

    async def dump(self, ids: Sequence[str], into: IO[bytes]) -> None:
        """Write these objects as `git cat-file --batch` does, however large they are."""
        for some in in_groups(ids, _MOST_AT_ONCE):
            async with self._objects.answer_to("".join(f"contents {id}\n" for id in some)) as answer:
                for id in some:
                    header = await answer.receive_until(b"\n", sys.maxsize)
                    if not (size := header.rpartition(b" ")[2]).isdigit():
                        raise GitError(f"git finds no {id}")
                    into.write(header + b"\n")
                    left = int(size) + 1
                    while left:
                        left -= into.write(await answer.receive_exactly(min(left, _CHUNK)))

    async def read(self, name: str) -> tuple[str, bytes]:
        """The id and the content of the object that `name` stands for."""
        if _fits_a_line(name):
            async with self._objects.answer_to(f"contents {name}\n") as answer:
                id, *_, size = (await answer.receive_until(b"\n", sys.maxsize)).split(b" ")
                if size.isdigit():
                    return id.decode(), (await answer.receive_exactly(int(size) + 1))[:-1]
        raise GitError(f"git finds no {shown(name)}")

    async def commit(self, name: str) -> Commit:
        """One that was read lately is not looked for again, if `name` is its id."""
        if name in self._commits:
            return self._commits[name]
        id, content = await self.read(f"{name}^{{commit}}")
        header, _, message = content.partition(b"\n\n")
        tree, *parents = re.findall(r"^(?:tree|parent) (\w+)$", header.decode(errors="replace"), re.MULTILINE)
        is_plain = len(message) <= _LONGEST_MESSAGE and b"\nencoding " not in header and b"\0" not in content
        remember(self._commits, id, commit := Commit(id, tree, (*parents,), message if is_plain else None))
        return commit

    async def line(self, base: str, tip: str) -> list[Commit] | None:
        """The commits that `tip` adds to `base`, oldest first, if they are a few and have one parent each.

        That is the usual case, and in it git need not be started to walk the history. Both are ids.
        """
        found: list[Commit] = []
        with suppress(GitError):
            while (
                tip != base
                and len(found) < _LONGEST_LINE
                and len((commit := await self.commit(tip)).parents) == 1
            ):
                found.append(commit)
                tip = commit.parents[0]
        return found[::-1] if tip == base else None

    async def names_at_top(self, commit: str) -> list[str]:
        id, tree = await self.read(f"{commit}^{{tree}}")
        return [os.fsdecode(name) for _, name, _ in tree_entries(tree, len(id) // 2)]

    async def differences(self, old: str, new: str, *flags: str) -> list[Difference]:
        """Between two commits or trees. The flags are for `git diff-tree`."""
        question = (await self.tree(old), await self.tree(new), *flags)
        if (found := self._differences.get(question)) is None:
            found = await self._compare(*question)
            if len(found) <= _MOST_REMEMBERED:
                remember(self._differences, question, found)
        return [*found]

    async def files(self, commit: str) -> list[Difference]:
        """Each as if it were deleted."""
        tree = await self.tree(commit)
        return await self._compare(tree, hashlib.new(object_format(tree), b"tree 0\0").hexdigest())

    async def tree(self, name: str) -> str:
        """The id of a tree, or of a commit's."""
        if known := self._commits.get(name):
            return known.tree
        return (await self.read(f"{name}^{{tree}}"))[0]

    async def _compare(self, old: str, new: str, *flags: str) -> list[Difference]:
        if old == new:
            return []
        if flags not in self._comparers:
            self._comparers[flags] = Batch(self._git, "diff-tree", "--stdin", *_RAW, *flags)
        request = f"{old} {new}\n"
        async with self._comparers[flags].answer_to(request + self._end) as answer:
            output = os.fsdecode(await answer.receive_until(self._end.encode(), sys.maxsize))
        # Git passes over a pair that it cannot read, which must not look like two trees that are the same.
        if not output.startswith(request):
            raise GitError(f"git cannot compare the trees {old} and {new}")
        return [*map(Difference._make, _CHANGE.findall(output))]


def tree_entries(tree: bytes, id_size: int) -> Iterator[tuple[bytes, bytes, bytes]]:
    """The mode, the name and the id of each."""
    for mode, name, id in re.findall(rb"(\d+) ([^\0]+)\0(.{%d})" % id_size, tree, re.DOTALL):
        yield mode, name, id.hex().encode()


def _fits_a_line(name: str) -> bool:
    return "\n" not in name and "\0" not in name
