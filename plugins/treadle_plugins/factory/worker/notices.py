"""Turns the history into notices. Each plugin hears a task's in order, and again if its hook fails."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import anyio
from anyio.abc import TaskGroup

from treadle import Api, Event
from treadle_plugins.factory.events import FactoryHold, FactoryIdle, TaskChange, TaskEnd, TaskWait
from treadle_plugins.factory.store import history
from treadle_plugins.factory.store.history import Entry
from treadle_plugins.factory.store.tasks import TaskStore
from treadle_plugins.factory.tasks.model import ENDINGS
from treadle_plugins.factory.tasks.transitions import backoff_delay
from treadle_plugins.factory.tasks.wording import explanation, sentence

MAX_TRIES = 20
ENTRIES_AT_ONCE = 32


@dataclass
class Notices:
    api: Api
    store: TaskStore
    backoff: float

    @property
    def has_listeners(self) -> bool:
        return any(map(self.api.listeners, (TaskChange, TaskWait, TaskEnd, FactoryHold)))

    async def deliver(self, job: str) -> None:
        """All that are due. Those of different tasks do not wait for each other."""
        while entries := await self.store.read(history.with_notices_due, self.store.now(), ENTRIES_AT_ONCE):
            by_task = defaultdict(list)
            for entry in entries:
                by_task[entry.task_id].append(entry)
            async with anyio.create_task_group() as group:
                for in_order in by_task.values():
                    group.start_soon(self._deliver_in_order, in_order)

    async def _deliver_in_order(self, entries: Sequence[Entry]) -> None:
        behind: dict[str, float] = {}
        for entry in entries:
            left = await self._deliver(entry, behind)
            await self.store.write(history.record_delivery, left)

    async def _deliver(self, entry: Entry, behind: dict[str, float]) -> Entry:
        """`behind` has the plugins that have yet to hear an earlier notice, each with its retry's time."""
        assert entry.due is not None
        now, tries = self.store.now(), entry.tries
        owed: list[tuple[str, str]] = []
        for name, e in _notices(entry).items():
            plugins = [
                p for p in self.api.listeners(type(e)) if entry.owed is None or (name, p) in entry.owed
            ]
            ready = [plugin for plugin in plugins if plugin not in behind]
            if entry.tries and entry.due > now:
                behind |= dict.fromkeys(ready, entry.due)
            elif ready:
                for failure in (await self.api.deliver(e, only=ready)).failures:
                    tries = entry.tries + 1
                    if tries == 1:
                        self.api.session.tell(f"{failure.reason}\nIt is told of {name} again later.")
                    if tries < MAX_TRIES:
                        behind[failure.plugin] = now + backoff_delay(self.backoff, entry.tries)
                    else:
                        self.api.session.tell(
                            f"The plugin {failure.plugin} failed {tries} times to hear {name} for "
                            f"{entry.task_id or 'the loop'}, and is not told again: {failure.error}"
                        )
            owed += [(name, plugin) for plugin in plugins if plugin in behind]
        due = min((behind[plugin] for _, plugin in owed), default=None)
        return replace(entry, owed=tuple(owed), due=due, tries=tries)


@dataclass
class IdleNotice:
    """Raises `factory.idle` beside the loop, once for each revision of the queue at which that rests."""

    api: Api
    group: TaskGroup
    on_heard: Callable[[], None]
    until_idle: bool
    _revision: int | None = None
    _is_under_way: bool = False

    def announce(self, revision: int, *, is_dry: bool) -> bool:
        """Gives whether the hooks have heard of this revision, and returned."""
        if revision != self._revision and not self._is_under_way and self.api.listeners(FactoryIdle):
            self._revision, self._is_under_way = revision, True
            self.group.start_soon(self._raise, FactoryIdle(is_dry=is_dry, until_idle=self.until_idle))
        return not self._is_under_way

    async def _raise(self, e: FactoryIdle) -> None:
        await self.api.emit(e)
        self._is_under_way = False
        self.on_heard()


def _notices(entry: Entry) -> dict[str, Event[None]]:
    cause = entry.reason.kind if entry.reason else ""
    if entry.state is None:
        reason, backend = sentence(entry.reason), entry.text or None
        return {
            "factory.hold": FactoryHold(
                kind=entry.what, reason=reason, cause=cause, backend=backend, by=entry.by
            )
        }
    task_id, state, commit = entry.task_id, entry.state.value, entry.commit
    reason, previous = (
        explanation(task_id, entry.state, [entry.reason]),
        entry.previous and entry.previous.value,
    )
    if entry.state is entry.previous:
        return {"task.wait": TaskWait(task_id=task_id, state=state, reason=reason, cause=cause)}
    found: dict[str, Event[None]] = {
        "task.change": TaskChange(
            task_id=task_id,
            state=state,
            previous=previous,
            reason=reason,
            cause=cause,
            by=entry.by,
            commit=commit,
        )
    }
    if entry.state in ENDINGS:
        found["task.end"] = TaskEnd(task_id=task_id, state=state, reason=reason, commit=commit)
    return found
