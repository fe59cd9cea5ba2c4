"""Saving a slot: its work goes under a ref of the main repository, and what that lacks is found out."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from treadle import Api
from treadle_plugins.factory.disk import is_nearly_full
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots import room, snapshot, stamps
from treadle_plugins.factory.slots.clone import Clone
from treadle_plugins.factory.slots.left_out import LeftOut
from treadle_plugins.factory.slots.loose_ends import loose_ends
from treadle_plugins.factory.slots.settling import sole_tip
from treadle_plugins.factory.slots.slot import Owner, Saved, Slot
from treadle_plugins.factory.slots.submodules import SubmoduleWork
from treadle_plugins.git import GitError, shown

OnSaved = Callable[[Owner, str], Awaitable[object]]
"""It is told the owner and the commit of each save."""


class Saver:
    def __init__(
        self, api: Api, repo: Repository, on_saved: OnSaved, make_room: Callable[[], Awaitable[None]]
    ) -> None:
        self._api, self._repo, self._on_saved, self._make_room = api, repo, on_saved, make_room

    async def save(self, slot: Slot) -> Saved:
        return await self.store(slot, await self.read(slot))

    async def read(self, slot: Slot) -> snapshot.Snapshot:
        owner, stamp = slot.owner, await stamps.stamp(slot.home)
        assert owner
        if slot.last_read and slot.last_read[0] == stamp:
            return slot.last_read[1]
        slot.last_read = None
        await self._make_room()
        clone = Clone(self._api, slot.home)
        known = snapshot.Known(
            stamp=stamp,
            sole_tip=sole_tip(clone, slot.opened),
            start_tree=slot.opened.tree if owner.start == slot.start else "",
            index_time=await slot.checked_out.index_time(slot.home) if slot.checked_out else None,
        )
        try:
            identity = self._repo.identity
            top = await snapshot.take(clone, "save", identity, owner.start, owner.copied, owner.base, known)
        except GitError:
            if is_nearly_full(slot.home):
                await room.clear(clone, "objects")
            raise
        if stamp is not None:
            slot.last_read = stamp, top
        return top

    async def save_at_last(self, slot: Slot) -> Saved:
        """Its ignored files are about to go in any case."""
        try:
            return await self.save(slot)
        except (GitError, OSError):
            if not is_nearly_full(slot.home):
                raise
        slot.passes_on = False
        is_cleared = await room.clear(Clone(self._api, slot.home), "ignored")
        how = "was deleted" if is_cleared else "may have been deleted"
        self._api.session.tell(f"The disk was full, so what git ignores in {slot.path} {how} first.")
        return await self.save(slot)

    async def store(self, slot: Slot, top: snapshot.Snapshot) -> Saved:
        owner, repo = slot.owner, self._repo
        assert owner
        if top.commit not in (owner.base, slot.taken):
            await self._keep(slot, owner, top.commit)
        commit = slot.saved or top.commit
        if slot.submodules is None:
            refs = f"refs/treadle/submodules/{owner.task_id}/{owner.job}"
            slot.submodules = SubmoduleWork(repo, owner.base, refs)
        items = slot.strays.left_out(top, owner.copied)
        items += await loose_ends(top.clone, repo, owner.base, commit)
        items += await slot.submodules.left_out(top)
        if commit != owner.base:
            items += [LeftOut("lfs", shown(name)) for name in await repo.lfs.lacking(owner.base, commit)]
        items = [replace(item, path=repo.secrets.mask(item.path)) for item in (*items, *slot.leaks)]
        return Saved(commit, top.whole and not items, tuple(items), tuple(slot.strays.ignored(top)))

    async def _keep(self, slot: Slot, owner: Owner, taken: str) -> None:
        # A commit with a secret is under no ref, so it may have been pruned.
        known = [owner.start, slot.taken] if slot.taken and slot.taken == slot.saved else [owner.start]
        await self._repo.receive(Clone(self._api, slot.home).saved_git, taken, known)
        kept = await self._repo.keep(taken, owner.base, owner.ref)
        slot.leaks = [LeftOut("secret", path, detail=origin) for path, origin in kept.files.items()]
        if kept.messages:
            slot.leaks.append(LeftOut("secret-message", "the commit messages", detail=kept.messages))
        try:
            await self._repo.share(owner.ref)
        except GitError as error:
            self._api.session.tell(f"Only this machine has the work of {owner.task_id}: {error}")
        await self._on_saved(owner, kept.commit)
        self._api.observe("task-save", taskId=owner.task_id, ref=owner.ref, commit=kept.commit)
        slot.taken, slot.saved = taken, kept.commit
