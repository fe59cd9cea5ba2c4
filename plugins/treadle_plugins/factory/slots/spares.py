"""The untouched files of a closed slot, on their way to the next. Git then writes only those that differ."""

import os
import secrets
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.clone import GIT_FILES, GIT_FOLDERS, Clone, index_parts
from treadle_plugins.factory.slots.filters import may_name_one
from treadle_plugins.factory.slots.inventory import Inventory
from treadle_plugins.factory.slots.stamps import has_passed, looking_at
from treadle_plugins.factory.slots.trash import Trash
from treadle_plugins.git import GitError
from treadle_plugins.git_objects import SUBMODULE

# Git writes the difference outside the sandbox, where none of a slot's limits hold.
MOST_CHANGES = 1000
MOST_BYTES = 64 << 20

# A new slot writes over these, which costs much less than to make them.
_GIT_FOLDERS, _GIT_FILES = (
    frozenset(f"{git_dir}/{name}" for git_dir in ("repo/.git", "saved.git") for name in names)
    for names in (GIT_FOLDERS, GIT_FILES)
)


@dataclass(frozen=True)
class _Files:
    """What a checkout has written."""

    line: str
    commit: str
    attributes: bytes
    """Those of the checkout's `info/attributes`."""
    paths: Sequence[str]
    """From the slot's home."""
    inventory: Inventory


class Spares:
    """Owns the folders `spare-*`. A later run takes any that is left for a slot with no work.

    Files pass only between slots of the same `line`, so that a merge's gate never gets any of an agent's.
    """

    def __init__(self, repo: Repository, root: Path, trash: Trash) -> None:
        self._repo, self._root, self._trash = repo, root, trash
        self._is_on = False
        self._in_slots: dict[Path, _Files] = {}
        self._waiting: dict[Path, _Files] = {}

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Outside of this, each slot is checked out in full. The end removes those that are left."""
        # A container's own git must write its slots, because owners and inodes may differ in there.
        self._is_on = sys.platform == "linux" and not self._repo.git.api.session.provides("walls")
        try:
            yield
        finally:
            self._is_on = False
            while self._waiting:
                await self._trash.put(self._waiting.popitem()[0])

    async def bring_in(self, clone: Clone, line: str, commit: str) -> bool:
        """Give an empty slot some files and their index, if there are any near `commit`."""
        folder = next((folder for folder, files in self._waiting.items() if files.line == line), None)
        if folder is None:
            return False
        files = self._waiting.pop(folder)
        try:
            if is_near := await self._is_near(files, commit):
                folder.replace(clone.home)
        finally:
            await self._trash.put(folder)
        return is_near

    async def note(self, clone: Clone, line: str, commit: str, *, was_brought_in: bool) -> None:
        """Just after the checkout. A filter may write anything, and must only ever run in the sandbox."""
        if not self._is_on or (not was_brought_in and await may_name_one(self._repo, commit)):
            return
        entries = (entry.partition("\t") for entry in clone.listed("entries"))
        paths = [f"repo/{path}" for about, _, path in entries if about.split()[1] != SUBMODULE]
        with suppress(OSError):
            take = partial(Inventory.of, clone.home, [*paths, *_GIT_FILES], _GIT_FOLDERS)
            inventory = await looking_at(len(paths), take)
            if await has_passed(inventory.latest, clone.home):
                self._in_slots[clone.home] = _Files(line, commit, self._attributes(), paths, inventory)

    async def sure_from(self, clone: Clone) -> int | None:
        """A time for the checkout's index at which git takes no file for changed just because it is young."""
        with suppress(OSError):
            if files := self._in_slots.get(clone.home):
                check = partial(files.inventory.shows_each_change, clone.home, files.paths)
                return files.inventory.next_second if await looking_at(len(files.paths), check) else None
        return None

    async def take_out(self, clone: Clone) -> None:
        """From a slot in which nothing runs any more. Whatever goes wrong, the next one can do without."""
        if (files := self._in_slots.get(clone.home)) and self._is_on:
            folder, rubbish = (self._root / f"{kind}-{secrets.token_hex(4)}" for kind in ("spare", "rubbish"))
            with suppress(OSError):
                if await anyio.to_thread.run_sync(_set_aside, clone, files.inventory, folder, rubbish):
                    self._waiting[folder] = files
            await self._trash.put(rubbish)

    def forget(self, clone: Clone) -> None:
        self._in_slots.pop(clone.home, None)

    async def _is_near(self, files: _Files, commit: str) -> bool:
        """Git does not write a file again whose attributes alone have changed."""
        objects = self._repo.objects
        with suppress(GitError):  # Their commit may have been pruned.
            changes = await objects.differences(files.commit, commit)
            return (
                len(changes) <= MOST_CHANGES
                and files.attributes == self._attributes()
                and not any(one.path.lower().endswith(".gitattributes") for one in changes)
                and await objects.total_size([one.new_id for one in changes]) <= MOST_BYTES
            )
        return False

    def _attributes(self) -> bytes:
        file = self._repo.git_dir / "info/attributes"
        return file.read_bytes() if file.is_file() else b""


def _set_aside(clone: Clone, inventory: Inventory, folder: Path, rubbish: Path) -> bool:
    """The index is the one that the checkout wrote, which no agent can reach."""
    parts = index_parts(clone.saved_git)
    if not inventory.clear(clone.home, rubbish, [f"saved.git/{name}" for name in parts]):
        return False
    (clone.work / ".git").mkdir(parents=True, exist_ok=True)
    for name in parts:
        (clone.saved_git / name).rename(clone.work / ".git" / name)
    # Git reads again each file that is as young as the index. The inventory has vouched for those.
    os.utime(clone.work / ".git/index", ns=(inventory.next_second, inventory.next_second))
    clone.home.rename(folder)
    return True
