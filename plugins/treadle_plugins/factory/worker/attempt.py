"""An attempt at a task, in three durable steps: work, review and settle."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import anyio

from treadle import Api, SpawnDenied, SpawnError, TreadleError, TurnComplete, UnknownAgent
from treadle_plugins.factory.events import TaskMerge, TaskStart
from treadle_plugins.factory.landing.gates import Verdicts
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.import_isolation import ImportIsolation
from treadle_plugins.factory.slots.pool import Owner, Saved, Slot, Slots
from treadle_plugins.factory.store.ledger import Ledger
from treadle_plugins.factory.tasks.model import Task
from treadle_plugins.factory.tasks.outcome import Outcome
from treadle_plugins.factory.worker.prompts import INSTRUCTIONS, prompt
from treadle_plugins.gate import GateResult
from treadle_plugins.git import Git

INTERRUPTED = Outcome("interrupted", "The last attempt was interrupted. The next goes on from what it saved.")


@dataclass(eq=False)
class Attempt:
    task: Task
    slot: Slot | None = None
    begun: bool = False
    worked: bool = False
    recalled: bool = False
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    gated: Saved | None = None
    """The slot as the gate of the agent's last stop found it."""
    filed: int = 0
    queued: bool = False
    """Whether it has asked for a gate that has not begun."""
    time_left: float | None = None
    """While its clock stands still."""

    def set_clock(self, *, stopped: bool) -> None:
        if stopped and self.time_left is None:
            self.time_left, self.scope.deadline = self.scope.deadline - anyio.current_time(), inf
        elif not stopped and self.time_left is not None:
            self.scope.deadline, self.time_left = anyio.current_time() + self.time_left, None


@dataclass(kw_only=True)
class Attempts:
    api: Api
    options: Options
    ledger: Ledger
    repo: Repository
    slots: Slots
    verdicts: Verdicts
    own_code: ImportIsolation
    running: dict[str, Attempt] = field(default_factory=dict)
    """By job."""
    _gates: int = 0

    def in_slot(self, path: Path | None) -> Attempt | None:
        found = (a for a in self.running.values() if path and a.slot and path.is_relative_to(a.slot.path))
        return next(found, None)

    async def before_gate(self, path: Path) -> None:
        if (attempt := self.in_slot(path)) and attempt.slot and attempt.slot.path == path:
            attempt.gated = None
            with suppress(TreadleError):  # the save at the attempt's end reports it
                attempt.gated = await self.slots.commit(attempt.slot)
            attempt.queued = True
            self._set_clocks()

    @asynccontextmanager
    async def gating(self, path: Path) -> AsyncIterator[None]:
        """Around a gate's command. What it writes is nobody's work, and those behind it lose no time."""
        if attempt := self.in_slot(path):
            attempt.queued = False
        self._gates += 1
        self._set_clocks()
        try:
            yield
        finally:
            if attempt and attempt.gated and attempt.slot and attempt.slot.path == path:
                with anyio.CancelScope(shield=True), suppress(TreadleError):
                    await self.slots.disown(attempt.slot)
            self._gates -= 1
            self._set_clocks()

    def _set_clocks(self) -> None:
        # Only while some gate runs: one that a plugin turns down never begins.
        for attempt in self.running.values():
            attempt.set_clock(stopped=attempt.queued and self._gates > 0)

    def recall(self, job: str) -> None:
        """Cut an attempt short, because it has lost its task."""
        if attempt := self.running.get(job):
            attempt.recalled = True
            attempt.scope.cancel()

    async def work(self, job: str, _: object) -> dict[str, Any]:
        attempt = self.running.get(job)
        if attempt is None or attempt.begun:  # recovered: the queue decides when and where it goes on
            return asdict(INTERRUPTED)
        attempt.begun = True
        outcome = await self._bounded(attempt, partial(self._work, attempt))
        attempt.worked = True
        return asdict(outcome)

    async def review(self, job: str, data: dict[str, Any]) -> dict[str, Any]:
        outcome = Outcome(**data)
        if outcome.kind == "ready":
            for task in (await self.ledger.survey()).busy:
                if task.job == job and task.state == "working":
                    attempt = self.running.setdefault(job, Attempt(task, begun=True, worked=True))
                    verdict = await self._bounded(attempt, partial(self._review, attempt, outcome))
                    outcome = replace(verdict, base=outcome.base, work=outcome.work)
        try:
            await self._close_slot(job)
        except TreadleError as error:
            outcome = Outcome("stuck", str(error))
        return asdict(outcome)

    async def settle(self, job: str, data: dict[str, Any]) -> None:
        await self.ledger.settle(job, Outcome(**data))
        self.running.pop(job, None)  # only now, so that nothing starts before a pause or a hold is known

    async def tidy(self, job: str, _: object = None) -> None:
        """After a job that stopped short, save its work. If its agent had not ended, hand the task back."""
        if attempt := self.running.get(job):
            with anyio.CancelScope(shield=True):
                try:
                    await self._close_slot(job)
                    if not attempt.worked:
                        await self.ledger.settle(job, INTERRUPTED)
                except TreadleError as error:
                    self.api.session.tell(str(error))
            self.running.pop(job, None)

    async def _close_slot(self, job: str) -> None:
        if (attempt := self.running.get(job)) and (slot := attempt.slot):
            attempt.slot = None
            await self.slots.close(slot)

    async def _bounded(self, attempt: Attempt, step: Callable[[], Awaitable[Outcome]]) -> Outcome:
        """Run a step until it ends, times out or is recalled. No agent is left in the slot."""
        attempt.queued, attempt.time_left = False, None
        try:
            async with self._emptied(attempt):
                with anyio.move_on_after(self.options.timeout) as attempt.scope:
                    if not attempt.recalled:
                        return await step()
        except SpawnDenied as error:
            return Outcome("stuck", f"Its agent was denied: {error}")
        except SpawnError as error:
            return Outcome("error", f"Its agent could not start: {error}")
        except (TreadleError, OSError) as error:
            return Outcome("error", f"The attempt could not go on: {error}")
        if attempt.recalled:
            return INTERRUPTED
        return Outcome("failed", f"It ran into the timeout of {self.options.timeout:g} s.")

    @asynccontextmanager
    async def _emptied(self, attempt: Attempt) -> AsyncIterator[None]:
        try:
            yield
        finally:
            late = attempt.scope.cancelled_caught and not attempt.recalled
            how = ("timeout", "The attempt ran out of time.") if late else ("aborted", "The attempt is over.")
            with anyio.CancelScope(shield=True):
                for agent in self.api.agent.list():
                    if self.in_slot(agent.slot) is attempt:
                        with suppress(UnknownAgent):
                            await self.api.agent.abort(agent.id, *how)
                        await self.api.agent.close(agent.id)

    async def _work(self, attempt: Attempt) -> Outcome:
        task = attempt.task
        base = start = await self.repo.tip()
        conflicts: Sequence[str] = ()
        if task.base and task.work and await self.repo.obtain(task.work, task.ref):
            merged = await self.repo.merge(base, task.base, task.work)
            start, conflicts = await self.repo.commit(merged.tree, task.work, base), merged.conflicts
        elif task.work:
            self.api.session.tell(f"{task.id} starts afresh, because {task.ref} is not on this machine.")
        slot = await self._open(attempt, base, start)
        if slot.problem and start == base and not self.options.allow_red:
            return Outcome("error", slot.problem)  # nothing that an agent did, or could mend
        self.api.observe(
            "task-start", taskId=task.id, attempt=task.attempts, slot=slot.path, base=base, worker=task.worker
        )
        await self.api.emit(TaskStart(task_id=task.id, text=task.text, attempt=task.attempts, slot=slot.path))
        agent = await self.api.agent.spawn(
            prompt(task, carried=start != base, conflicts=conflicts, setup_problem=slot.problem),
            description=task.title,
            slot=slot.path,
            env=await self.own_code.env(slot.path),
            instructions=INSTRUCTIONS,
            labels={"task": task.id, "attempt": task.attempts},
        )
        done = await self.api.agent.wait(agent.id)
        if done.outcome != "done":
            return _unfinished(done)
        # What the gate itself wrote in the slot is not the agent's work.
        saved = attempt.gated or Saved((await self.slots.save(slot)).commit)
        tree = await self.repo.tree(saved.commit)
        if tree == await self.repo.tree(base):
            return Outcome("no-change", f"The agent changed nothing. It said: {done.answer[:2000]}")
        if files := await self.repo.unresolved(base, saved.commit):
            detail = f"Conflict markers are left in: {', '.join(files)}."
            return Outcome("failed", detail, base, saved.commit)
        # A pass counts for the tree only if the gate can have seen nothing else.
        if saved.whole and not self.options.setup and not self.options.copy:
            await self.verdicts.remember(tree, GateResult(result="pass"))
        return Outcome("ready", "", base, saved.commit)

    async def _review(self, attempt: Attempt, ready: Outcome) -> Outcome:
        task, slot = attempt.task, attempt.slot
        assert ready.base
        assert ready.work
        if slot is None:
            if not await self.repo.obtain(ready.work, task.ref):
                return INTERRUPTED
            slot = await self._open(attempt, ready.base, ready.work)
        else:
            await Git(self.api, slot.path, slot=slot.path).ask("reset", "--quiet", ready.work)
        e = TaskMerge(task_id=task.id, text=task.text, slot=slot.path, base=ready.base, commit=ready.work)
        verdict = await self.api.emit(e)
        return ready if verdict.allows else Outcome("failed", f"The merge was denied: {verdict.deny}")

    async def _open(self, attempt: Attempt, base: str, start: str) -> Slot:
        task = attempt.task
        assert task.job
        slot = attempt.slot = await self.slots.open(f"{task.id}-{task.job}", start)
        ref = f"refs/treadle/tasks/{task.id}/{task.job}"
        owner = Owner(task_id=task.id, job=task.job, ref=ref, base=base, start=start, copied=slot.copied)
        self.slots.assign(slot, owner)
        return slot


def _unfinished(done: TurnComplete) -> Outcome:
    if done.outcome == "needs_user":
        return Outcome("question", done.reason)
    if done.outcome == "gate_unknown":
        return Outcome("stuck", done.reason)
    if done.outcome == "over_budget" and done.reason.startswith("The session"):  # the next would be too
        return Outcome("pause", f"the brakes: {done.reason}\nRestart the loop, then `treadle resume`.")
    if done.outcome == "error":
        kind, retry_at = (done.error.kind, done.error.retry_at) if done.error else ("crash", None)
        if kind == "auth":
            return Outcome("pause", f"an auth error: {done.reason}\nSign in, then `treadle resume`.")
        if kind == "rate_limit":
            return Outcome(kind, done.reason, retry_at=retry_at.timestamp() if retry_at else None)
        if kind == "crash":
            return Outcome("error", f"The backend failed: {done.reason}")
    return Outcome("failed", f"It ended as {done.outcome}. {done.reason}".strip())
