"""The untouched files of a closed slot, on their way to the next. Git then writes only those that differ."""

import os
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio

from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.clone import GIT_FILES, GIT_FOLDERS, index_parts
from treadle_plugins.factory.slots.filters import may_name_one
from treadle_plugins.factory.slots.inventory import CheckedOut, Inventory
from treadle_plugins.factory.slots.slot import Slot
from treadle_plugins.factory.slots.stamps import has_passed, looking_at
from treadle_plugins.factory.slots.trash import Trash
from treadle_plugins.git import GitError

# Git writes the difference outside the sandbox, where none of a slot's limits hold.
MOST_CHANGES = 1000
MOST_BYTES = 64 << 20

# A new slot writes over these, which costs much less than to make them.
_GIT_FOLDERS, _GIT_FILES = (
    frozenset(f"{git_dir}/{name}" for git_dir in ("repo/.git", "saved.git") for name in names)
    for names in (GIT_FOLDERS, GIT_FILES)
)


class Spares:
    """Owns the folders `spare-*`. A later run takes any that is left for a slot with no work.

    Files pass only between slots of the same `line`, so that a merge's gate never gets any of an agent's.
    """

    def __init__(self, repo: Repository, root: Path, trash: Trash) -> None:
        self._repo, self._root, self._trash = repo, root, trash
        self._is_on = False
        self._waiting: dict[Path, CheckedOut] = {}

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

    async def bring_in(self, slot: Slot, line: str) -> bool:
        """Give an empty slot some files and their index, if there are any near its start."""
        folder = next((folder for folder, files in self._waiting.items() if files.line == line), None)
        if folder is None:
            return False
        files = self._waiting.pop(folder)
        try:
            if is_near := await self._is_near(files, slot.start):
                folder.replace(slot.home)
        finally:
            await self._trash.put(folder)
        return is_near

    async def note(self, slot: Slot, line: str, *, was_brought_in: bool) -> None:
        """Just after the checkout. A filter may write anything, and must only ever run in the sandbox."""
        if not self._is_on or (not was_brought_in and await may_name_one(self._repo, slot.start)):
            return
        with suppress(OSError):
            paths = [f"repo/{path}" for path in slot.opened.files]
            take = partial(Inventory.of, slot.home, [*paths, *_GIT_FILES], _GIT_FOLDERS)
            inventory = await looking_at(len(paths), take)
            if await has_passed(inventory.latest, slot.home):
                slot.checked_out = CheckedOut(line, slot.start, self._attributes(), paths, inventory)

    async def take_over(self, slot: Slot) -> None:
        """The home of a slot in which nothing runs any more. Unless it makes a spare, it is removed."""
        folder, rubbish = (self._root / f"{kind}-{secrets.token_hex(4)}" for kind in ("spare", "rubbish"))
        is_spare = False
        with suppress(OSError):
            if (
                self._is_on
                and slot.checked_out
                and await anyio.to_thread.run_sync(_clear, slot.home, slot.checked_out.inventory, rubbish)
            ):
                # From this moment another slot may have that path.
                self._waiting[slot.home.rename(folder)], is_spare = slot.checked_out, True
        if not is_spare:
            await self._trash.put(slot.home)
        await self._trash.put(rubbish)

    async def _is_near(self, files: CheckedOut, commit: str) -> bool:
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


def _clear(home: Path, inventory: Inventory, rubbish: Path) -> bool:
    """The next checkout starts from the index that this one wrote, which no agent can reach."""
    parts, git_dir = index_parts(home / "saved.git"), home / "repo/.git"
    if not inventory.clear(home, rubbish, [f"saved.git/{name}" for name in parts]):
        return False
    git_dir.mkdir(parents=True, exist_ok=True)
    for name in parts:
        (home / "saved.git" / name).rename(git_dir / name)
    # Git reads again each file that is as young as the index. The inventory has vouched for those.
    os.utime(git_dir / "index", ns=(inventory.next_second, inventory.next_second))
    return True
