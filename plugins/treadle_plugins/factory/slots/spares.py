"""The untouched files of a closed slot, on their way to the next. Git then writes only those that differ."""

import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio

from treadle_plugins.factory.disk import has_ample_room
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots import attributes
from treadle_plugins.factory.slots.clone import GIT_FILES, GIT_FOLDERS, index_parts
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

    async def bring_in(self, slot: Slot, line: str) -> CheckedOut | None:
        """Give an empty slot some files and their index, if there are any near its start."""
        await self.make_room()
        folder = next((folder for folder, last in self._waiting.items() if last.line == line), None)
        if folder is None:
            return None
        last = self._waiting.pop(folder)
        try:
            if not await self._is_near(last, slot.start):
                return None
            folder.replace(slot.home)
            return last
        finally:
            await self._trash.put(folder)

    async def note(self, slot: Slot, line: str, last: CheckedOut | None) -> None:
        """Just after the checkout, which began with the files of `last` if there is one."""
        if not self._is_on:
            return
        with suppress(GitError, OSError):
            outside = (
                last.attributes if last else attributes.read_all(await attributes.files_outside(self._repo))
            )
            # What a filter or a hook writes is not known, and it must only ever run in the sandbox.
            if not last and await attributes.may_run_programs(self._repo, slot.start, outside.values()):
                return
            paths = [f"repo/{path}" for path in slot.opened.files]
            take = partial(Inventory.of, slot.home, [*paths, *_GIT_FILES], _GIT_FOLDERS)
            inventory = await looking_at(len(paths), take)
            if await has_passed(inventory.latest, slot.home):
                slot.checked_out = CheckedOut(
                    line, slot.start, outside, slot.opened.added_config, paths, inventory
                )

    async def take_over(self, slot: Slot) -> None:
        """The home of a slot in which nothing runs any more. Unless it makes a spare, it is removed."""
        folder, rubbish = (self._root / f"{kind}-{secrets.token_hex(4)}" for kind in ("spare", "rubbish"))
        with suppress(OSError):
            last = slot.checked_out if self._is_on else None
            if (
                last
                and self._has_room_for(last)
                and await anyio.to_thread.run_sync(_clear, slot.home, last.inventory, rubbish)
            ):
                slot.home.rename(folder)  # From this moment another slot may have that path.
                self._waiting[folder] = last
        if folder not in self._waiting:
            await self._trash.put(slot.home)
        await self._trash.put(rubbish)

    async def make_room(self) -> None:
        """No checkout and no save may fail for the room that a spare takes."""
        for folder, last in [*self._waiting.items()]:
            if not self._has_room_for(last) and folder in self._waiting:
                del self._waiting[folder]
                await self._trash.put(folder, at_once=True)

    def _has_room_for(self, last: CheckedOut) -> bool:
        return has_ample_room(self._root, last.inventory.size, len(last.paths))

    async def _is_near(self, last: CheckedOut, commit: str) -> bool:
        """Git does not write a file again whose attributes alone have changed."""
        objects = self._repo.objects
        with suppress(GitError, OSError):  # Their commit may have been pruned.
            changes = await objects.differences(last.commit, commit)
            return (
                len(changes) <= MOST_CHANGES
                and last.attributes == attributes.read_all(last.attributes)
                and not any(one.path.lower().endswith(".gitattributes") for one in changes)
                and await objects.total_size([one.new_id for one in changes]) <= MOST_BYTES
            )
        return False


def _clear(home: Path, inventory: Inventory, rubbish: Path) -> bool:
    """The next checkout starts from the index that this one wrote, which no agent can reach."""
    parts, git_dir = index_parts(home / "saved.git"), home / "repo/.git"
    if "index" not in parts or not inventory.clear(home, rubbish, [f"saved.git/{name}" for name in parts]):
        return False
    git_dir.mkdir(parents=True, exist_ok=True)
    for name in parts:
        (home / "saved.git" / name).rename(git_dir / name)
    return True
