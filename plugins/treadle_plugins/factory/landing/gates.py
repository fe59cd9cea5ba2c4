"""Gating commits in fresh slots. A pass is remembered by its tree, and a failure never is."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import anyio

from treadle import Api
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.pool import Slots
from treadle_plugins.factory.store import target
from treadle_plugins.factory.store.tasks import TaskStore
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.transitions import backoff_delay
from treadle_plugins.gate import GateResult, GateRun, Purpose

REMOTE_POLL = 10
"""Seconds between looks at a red target on a remote, where no file tells of a new commit."""

SETUP = "setup"
"""The `command` of a gate that did not run because its slot could not be prepared."""
_PURPOSES: dict[str, Purpose] = {"target": "target", "batch": "merge"}


class GateCache:
    def __init__(self, api: Api, repo: Repository, slots: Slots, store: TaskStore) -> None:
        self._api, self._repo, self._slots, self._store = api, repo, slots, store
        self._gating = anyio.Lock()

    async def of(
        self, commit: str, record: str, *, again: bool = False, task_ids: Sequence[str] = ()
    ) -> GateResult:
        """The gate's result for the commit's tree. A run of the gate leaves the given record."""
        tree = await self._repo.tree(commit)
        if not again and await self._store.glance(target.has_passed, tree):
            return GateResult(result="pass")
        async with self._gating:
            if not again and await self._store.glance(target.has_passed, tree):
                return GateResult(result="pass")
            slot = await self._slots.open_for_gate(commit, is_trial=record == "trial")
            gate = GateResult(command=SETUP, output=slot.problem)
            try:
                if not slot.problem:
                    gate = await self._api.emit(
                        GateRun(slot=slot.path, purpose=_PURPOSES.get(record, "work"), task_ids=task_ids)
                    )
            finally:
                # Code that fails does not land, so nothing that it has left may reach another merge's gate.
                slot.passes_on &= gate.result == "pass"
                await self._slots.close(slot)
            await self._store.write(target.record_gate, tree, passes=gate.result == "pass")
        about = {"taskIds": task_ids} if task_ids else {}
        self._api.observe(record, **about, commit=commit, result=gate.result)
        return gate

    async def is_remembered(self, commit: str) -> bool:
        return await self._store.glance(target.has_passed, await self._repo.tree(commit))

    async def remember_pass(self, tree: str) -> None:
        await self._store.write(target.record_gate, tree, passes=True)

    async def count_flake(self, commit: str, task_ids: Sequence[str], failure: str) -> None:
        """The commit's gate has failed, and then passed."""
        await self._store.transact(target.count_flake, task_ids)
        self._api.observe("flake", commit=commit, taskIds=task_ids, output=failure)


@dataclass(frozen=True)
class _Red:
    tip: str
    reason: Reason
    waits: int
    until: float


class TargetHealth:
    """Owns what is known of a target that fails its own gate, and when it is gated again."""

    def __init__(self, options: Options, repo: Repository, gates: GateCache, store: TaskStore) -> None:
        self._options, self._repo, self._gates, self._now = options, repo, gates, store.now
        self._red: _Red | None = None
        self._looking = anyio.Lock()

    @property
    def look_again_at(self) -> float:
        poll = self._now() + REMOTE_POLL if self._repo.remote else inf
        return min(poll, self._red.until if self._red else inf)

    async def obstacle(self, tip: str, *, again: bool = False) -> Reason | None:
        """Its `problem`, unless `allow_red` says that the tasks are meant to mend that."""
        return None if self._options.allow_red else await self.problem(tip, again=again)

    async def problem(self, tip: str, *, again: bool = False) -> Reason | None:
        """Why the target is red, if it is. With `again` an earlier pass does not count."""
        async with self._looking:
            known = self._red if self._red and self._red.tip == tip else None
            if known and self._now() < known.until:
                return known.reason
            gate = await self._gates.of(tip, "target", again=again)
            failure = known.reason.detail if known else None
            if gate.result != "pass" and not known:
                failure, gate = gate.report, await self._gates.of(tip, "target", again=True)
            if gate.result == "pass":
                self._red = None
                if failure is not None:
                    await self._gates.count_flake(tip, (), failure)
                return None
            reason = Reason("target-red", gate.report, tip[:10], [self._repo.target])
            waits = known.waits + 1 if known else 0
            self._red = _Red(tip, reason, waits, self._now() + backoff_delay(self._options.backoff, waits))
            return reason
