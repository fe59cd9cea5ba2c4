"""Slots: a clone for each attempt and each merge gate, whose work is saved before it is removed."""

import json
import os
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

import anyio

from treadle import Api, ToolCall, TreadleError
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots import opening, snapshot, stamps, warmth, written
from treadle_plugins.factory.slots.clone import Clone
from treadle_plugins.factory.slots.copying import copy_into
from treadle_plugins.factory.slots.filters import refuse_broken_filters
from treadle_plugins.factory.slots.left_out import LeftOut, describe
from treadle_plugins.factory.slots.loose_ends import note_conflicts
from treadle_plugins.factory.slots.origin import Origin
from treadle_plugins.factory.slots.refilling import Refill
from treadle_plugins.factory.slots.saving import OnSaved, Saver
from treadle_plugins.factory.slots.setting_up import set_up
from treadle_plugins.factory.slots.settling import settle
from treadle_plugins.factory.slots.slot import Owner, Saved, Slot
from treadle_plugins.factory.slots.spares import Spares
from treadle_plugins.factory.slots.stale_installs import may_outdate
from treadle_plugins.factory.slots.trash import Trash
from treadle_plugins.git import GitError

__all__ = ["Owner", "Saved", "Slot", "Slots"]


class Slots:
    """Owns the folders under one root."""

    def __init__(
        self,
        api: Api,
        options: Options,
        repo: Repository,
        root: Path,
        on_saved: OnSaved,
    ) -> None:
        self._api, self._options, self._repo, self._root = api, options, repo, root
        self._origin = Origin.of(repo)
        self._trash = Trash(api, root)
        self._warmth = warmth.Warmth(api, options.keep, root, self._trash)
        self._spares = Spares(repo, root, self._trash)
        self._saver = Saver(api, repo, on_saved, self._spares.make_room)

    @asynccontextmanager
    async def in_background(self) -> AsyncIterator[None]:
        """Within this, no close waits for a deletion, and a slot's files may pass on to the next."""
        async with self._trash.in_background(), self._spares.in_use():
            yield

    async def check_filters(self) -> None:
        """Raises `SetupError` if a content filter of the repository would not run in a slot."""
        slot = self._make(f"filters-{secrets.token_hex(4)}")
        try:
            await refuse_broken_filters(self._repo, self._clone(slot))
        finally:
            await self._trash.put(slot.home)

    async def open(self, name: str, start: str) -> Slot:
        """A fresh slot at the commit `start`, with `copy` and `setup` done. `keep` overrules the name."""
        return await self._open(name, "agent", start)

    async def open_for_gate(self, start: str, *, is_trial: bool) -> Slot:
        """At a place that no agent has had. A trial's code may never land, so it gets a copy to spoil."""
        return await self._open(f"gate-{secrets.token_hex(4)}", "gate", start, borrows=is_trial)

    def assign(self, slot: Slot, owner: Owner, conflicted: Sequence[str] = ()) -> None:
        """From now on the slot holds work, which even a later run will save."""
        note_conflicts(self._clone(slot), conflicted)
        slot.owner, draft = owner, slot.home / "owner.json"
        with draft.open("w") as file:
            json.dump(asdict(owner), file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(slot.label)

    def unassign(self, slot: Slot, saved: Saved | None = None) -> None:
        """From now on nothing in the slot is saved. What its last save left out is named to the operator."""
        if slot.owner and saved:
            self._report(slot.owner, saved)
        slot.label.unlink(missing_ok=True)
        slot.owner = None

    @contextmanager
    def watch(self, slot: Slot, call: ToolCall) -> Iterator[None]:
        """Around each tool call in the slot, to tell the agent's own files from what its builds leave."""
        paths: set[Path] = set()
        try:
            with written.watching(call, slot.path, paths):
                yield
        finally:
            slot.strays.note_written(paths)

    async def save(self, slot: Slot) -> Saved:
        """Commit all that the slot holds, under its owner's ref in the main repository."""
        return await self._saver.save(slot)

    async def untold(self, slot: Slot) -> list[LeftOut]:
        """Save the slot, and give what is left out that no earlier call has given."""
        items = [item for item in (await self.save(slot)).left_out if (item.kind, item.path) not in slot.told]
        slot.told.update((item.kind, item.path) for item in items)
        return items

    async def commit(self, slot: Slot) -> Saved:
        """Save the slot, and set its HEAD, its index and the target's branches as a fresh slot has them."""
        top = await self._saver.read(slot)
        saved, slot.settled = await self._saver.store(slot, top), None
        with suppress(GitError):
            is_like_fresh = await settle(top, slot.opened, saved.commit)
            slot.settled = await stamps.stamp(slot.home)
            if is_like_fresh:
                return saved
        return replace(saved, whole=False)

    async def is_as_committed(self, slot: Slot) -> bool:
        """Whether it is certain that nothing in the slot has changed since `commit`."""
        return slot.settled is not None and slot.settled == await stamps.stamp(slot.home)

    async def disown(self, slot: Slot) -> None:
        """What has changed since the slot was opened or saved is not the agent's work."""
        if await self.is_as_committed(slot):
            return
        slot.last_read = None
        top = await snapshot.take(self._clone(slot), "disown", self._repo.identity, slot.start, slot.copied)
        slot.strays.disown(top)

    async def close(self, slot: Slot) -> Saved | None:
        """Save the slot, name what is left out to the operator, and remove it. Gives that save, if any.

        A slot with a file that git will not take stays. So does one that cannot be saved at all, and then
        the error says where it is.
        """
        with anyio.CancelScope(shield=True):
            saved = None
            if slot.owner and slot.path.is_dir():
                try:
                    saved = await self._saver.save_at_last(slot)
                except (TreadleError, OSError) as error:
                    raise TreadleError(
                        f"The work could not be saved, and stays in {slot.path}: {error}"
                    ) from error
                self._report(slot.owner, saved)
            if saved and any(item.kind == "unsavable" for item in saved.left_out):
                (slot.home / "kept").write_text(f"{slot.taken or saved.commit} {saved.commit}")
            else:
                self.unassign(slot)
                await self._repo.pin(_pin(slot), None)
                if slot.passes_on:
                    self._warmth.take_out(self._clone(slot), slot.start)
                    await self._spares.take_over(slot)
                else:
                    await self._trash.put(slot.home)
        return saved

    async def salvage(self) -> list[tuple[Owner, Saved]]:
        """Close the slots that an earlier run has left. Gives the saves of those that it never closed."""
        saves = []
        names = {path.name.removesuffix(".json") for path in self._root.glob("*")} - {warmth.FOLDER}
        await self._warmth.drop_if_unwanted()
        for name in sorted(names):
            try:
                slot = Slot.left_at(self._root / name)
                owner, was_closed = slot.owner, slot.saved is not None
                if (saved := await self.close(slot)) and owner and not was_closed:
                    saves.append((owner, saved))
            except (TreadleError, ValueError, TypeError) as error:
                self._api.session.tell(f"The slot {self._root / name} is left as it is. {error}")
        return saves

    async def save_again(self, ref: str) -> str | None:
        """Close the slot that has stayed with this work, which a person may have mended. Gives its commit."""
        for label in self._root.glob("*.json"):
            with suppress(TreadleError, OSError, ValueError, TypeError):  # Each start names such a slot.
                slot = Slot.left_at(label.with_suffix(""))
                if slot.saved and slot.owner and slot.owner.ref == ref:
                    await self.close(slot)
                    return slot.saved
        return None

    async def _open(
        self, name: str, pool: str, start: str, *, borrows: bool = False, cold: bool = False
    ) -> Slot:
        slot = self._make_in_pool(pool, start) if self._options.keep else self._make(name, start)
        try:
            await self._repo.pin(_pin(slot), start)
            await self._fill(slot, pool)
            await copy_into(slot, self._repo.git, self._options.copy)
            is_warm = not cold and await self._warm_up(slot, is_gate=pool == "gate", borrows=borrows)
            await self._repo.secrets.refresh()
            failure = await set_up(self._api, self._options.setup, slot.path, self._repo.secrets)
            slot.problem = "\n".join(filter(None, [*slot.opened.problems, failure]))
            if slot.opened.changed or slot.copied or self._options.setup or is_warm:
                await self.disown(slot)
        except BaseException:
            await self.close(slot)
            raise
        if failure and is_warm:  # What an earlier slot has left may be the cause.
            await self.close(slot)
            return await self._open(name, pool, start, borrows=borrows, cold=True)
        slot.passes_on = not (failure or borrows)
        return slot

    async def _fill(self, slot: Slot, pool: str) -> None:
        clone, start, keeps = self._clone(slot), slot.start, bool(self._options.keep)
        # Builds go by the age of files, so these travel with what was built of them.
        line = slot.home.name if keeps else pool
        last = await self._spares.bring_in(slot, line)
        refill = Refill(last, is_gate=pool == "gate") if last else None
        slot.opened = await opening.fill(clone, self._repo, self._origin, start, refill)
        # A merge's gate must not rest on a build's word for what is out of date, so there all files are new.
        if not (slot.opened.changed or (keeps and pool == "gate")):
            await self._spares.note(slot, line, last)

    async def _warm_up(self, slot: Slot, *, is_gate: bool, borrows: bool) -> bool:
        if not self._options.keep:
            return False
        clone = self._clone(slot)
        # A merge's gate decides what lands, so there it is the very files of the last build that count.
        old = (is_gate and not borrows and self._warmth.last_start(clone)) or slot.opened.base
        if await self._repo.resolve(old):  # It may have been pruned.
            changes = await self._repo.objects.differences(old, slot.start)
            if not any(map(may_outdate, changes)):
                return await self._warmth.bring_in(clone, as_copy=borrows)
        if not borrows:
            await self._warmth.drop(clone)
        return False

    def _make_in_pool(self, pool: str, start: str) -> Slot:
        """At the first free place. Its path is fixed, because what `setup` installs may name it."""
        homes = (self._root / f"{pool}-{number}" for number in count(1))
        return self._make(next(home.name for home in homes if not home.exists()), start)

    def _make(self, name: str, start: str = "") -> Slot:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self._root / name).mkdir()
        return Slot(self._root / name, start)

    def _clone(self, slot: Slot) -> Clone:
        return Clone(self._api, slot.home)

    def _report(self, owner: Owner, saved: Saved) -> None:
        if saved.left_out or saved.ignored:
            items = [*map(asdict, saved.left_out)]
            self._api.observe("task-left-out", taskId=owner.task_id, items=items, ignored=saved.ignored)
        if saved.left_out:
            self._api.session.tell(f"{owner.task_id}: {describe(saved.left_out)}")


def _pin(slot: Slot) -> str:
    return f"refs/treadle/slots/{slot.home.name}"
