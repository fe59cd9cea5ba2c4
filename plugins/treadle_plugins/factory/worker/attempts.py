"""The attempts of this worker: each from its job's start to its report, whatever happens in between."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import anyio

from treadle import Agent, Api, HookError, TreadleError, UnknownAgent
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.slots.left_out import as_reason
from treadle_plugins.factory.slots.pool import Slots
from treadle_plugins.factory.store.tasks import TaskStore
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import State, Task, Work
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.wording import sentence
from treadle_plugins.factory.worker import endings
from treadle_plugins.factory.worker.attempt import Attempt, Run, current
from treadle_plugins.factory.worker.check import Checker
from treadle_plugins.factory.worker.recovery import record_omissions
from treadle_plugins.factory.worker.work import Workshop

T = TypeVar("T")

PROGRESS_INTERVAL = 1


@dataclass(kw_only=True)
class Attempts:
    api: Api
    options: Options
    store: TaskStore
    slots: Slots
    workshop: Workshop
    checker: Checker
    running: dict[str, Attempt] = field(default_factory=dict)
    """By job."""
    claimed: set[str] = field(default_factory=set)
    """The jobs for which this worker has claimed a task, and which have yet to begin."""
    _gates: int = 0

    def admit(self, busy: Sequence[Task]) -> list[str]:
        """Gives the claimed jobs that hold one of these tasks. From now on they count as running."""
        new = {task.job: Attempt(task, task.job) for task in busy if task.job and task.job in self.claimed}
        self.running |= new
        self.claimed.difference_update(new)
        return [*new]

    async def run(self, job: str) -> None:
        """The job of an attempt, or of a check that is run again."""
        attempt = self.running[job]
        task, token = attempt.task, current.set(attempt)
        ending: h.Ending = h.Interrupted(job, Reason("interrupted"))
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._report_progress, attempt)
                ending = await self._work_and_check(attempt) or ending
                group.cancel_scope.cancel()
        finally:
            current.reset(token)
            with anyio.CancelScope(shield=True):
                try:
                    await self._settle(attempt, await self._close_all(attempt, ending))
                finally:
                    del self.running[job]
                    self.api.observe("task-stop", taskId=task.id)

    def follow(self, busy: Sequence[Task]) -> None:
        by_job = {task.job: task for task in busy}
        for job, attempt in self.running.items():
            attempt.follow(by_job.get(job))

    def of_agent(self, agent: Agent) -> Attempt | None:
        by_label = (a for a in self.running.values() if a.task.id == agent.labels.get("task"))
        return self.at(agent.slot) or next(by_label, None)

    def at(self, path: Path | None) -> Attempt | None:
        return next((attempt for attempt in self.running.values() if attempt.run_at(path)), None)

    def run_in(self, slot: Path | None) -> Run | None:
        """The run whose slot is just this one, and no folder within it."""
        runs = (run for attempt in self.running.values() for run in attempt.runs)
        return next((run for run in runs if run.slot.path == slot), None)

    async def before_gate(self, slot: Path) -> None:
        if not ((attempt := self.at(slot)) and (run := self.run_in(slot))):
            return
        run.gated, attempt.is_at_gate = None, True
        if run.slot.owner:
            with suppress(TreadleError, OSError):  # The save at the attempt's end reports it.
                run.gated = await self.slots.commit(run.slot)
        run.awaits_gate = True
        self._set_clocks()

    @asynccontextmanager
    async def gating(self, slot: Path) -> AsyncIterator[None]:
        """Around a gate's command. What it writes is nobody's work, and those behind it lose no time."""
        if run := self.run_in(slot):
            run.awaits_gate = False
        self._gates += 1
        self._set_clocks()
        try:
            yield
        finally:
            if run and run.gated:
                with anyio.CancelScope(shield=True), suppress(TreadleError, OSError):
                    await self.slots.disown(run.slot)
            self._gates -= 1
            self._set_clocks()

    def _set_clocks(self) -> None:
        # A clock stops only while some gate runs, because one that a plugin turns down never begins.
        for attempt in self.running.values():
            attempt.set_clock(stopped=self._gates > 0 and any(run.awaits_gate for run in attempt.runs))

    async def _work_and_check(self, attempt: Attempt) -> h.Ending | None:
        job, timeout = attempt.job, Reason("timeout", subject=f"{self.options.timeout:g}")
        if attempt.task.state is State.WORKING:
            try:
                result = await self._bounded(attempt, self.workshop.work) or h.Failed(job, timeout)
            except HookError as error:
                result = h.Errored(job, Reason("hook-error", str(error)))
            except (TreadleError, OSError) as error:
                result = h.Errored(job, Reason("slot-error", str(error)))
            if attempt.is_recalled:
                return None
            if not isinstance(result, h.Passed):
                return result
            *others, kept = attempt.runs
            for run in others:
                await self._close(attempt, run)
            await record_omissions(self.store, attempt.task.id, kept.gated)
            # What was gated is saved, and whatever a hook now writes in the slot is nobody's work.
            self.slots.unassign(kept.slot, kept.gated)
            attempt.follow(await self._settle(attempt, result))
        if attempt.is_recalled or attempt.task.state is not State.CHECKING:
            return None
        try:
            verdict = await self._bounded(attempt, self.checker.check)
        except (TreadleError, OSError) as error:
            return h.Undecided(job, Reason("undecided", str(error)))
        return verdict or h.Undecided(job, Reason("undecided", sentence(timeout)))

    async def _bounded(self, attempt: Attempt, step: Callable[[Attempt], Awaitable[T]]) -> T | None:
        """None if the step ran out of time or was recalled. It leaves no agent behind."""
        try:
            with attempt.start_clock(self.options.timeout):
                return await step(attempt)
            return None
        finally:
            is_late = attempt.scope.cancelled_caught and not attempt.is_recalled
            how = (
                ("timeout", "The attempt ran out of time.")
                if is_late
                else ("aborted", "The attempt is over.")
            )
            with anyio.CancelScope(shield=True):
                for agent in self.api.agent.list():
                    if attempt.run_at(agent.slot):
                        with suppress(UnknownAgent):
                            await self.api.agent.abort(agent.id, *how)
                        await self.api.agent.close(agent.id)

    async def _close(self, attempt: Attempt, run: Run) -> Reason | None:
        """Save a slot and remove it. Gives why a person must see to it, if so. They have been told."""
        attempt.runs.remove(run)
        owner, saved, trouble = run.slot.owner, None, None
        if run.gate_exit_code:  # What `keep` names may be the cause, and would fail the next task too.
            run.slot.passes_on = False
        try:
            if (saved := await self.slots.close(run.slot)) and saved.needs_person:
                trouble = as_reason(saved.left_out)
        except TreadleError as error:
            self.api.session.tell(str(error))
            trouble = Reason("left-out", str(error))
        if not attempt.runs:  # The earlier ones were rivals, whose work is not the task's.
            await record_omissions(self.store, attempt.task.id, saved)
        if owner and run.slot.saved and attempt.has_had_rivals:  # One may have saved since this run last did.
            work = Work(owner.ref, owner.base, run.slot.saved)
            await self.store.apply(owner.task_id, h.Saved(owner.job, work))
        return trouble

    async def _close_all(self, attempt: Attempt, ending: h.Ending) -> h.Ending:
        """The task waits if its next slot would lack some of the work that it goes on from."""
        if attempt.runs and attempt.runs[-1].agent_id and attempt.runs[-1].turn is None:
            # Its turn was cut short, which leaves its conversation fit to be carried on.
            cut_short = h.AgentEnded(attempt.job, attempt.task.last_words, attempt.runs[-1].agent_id, 0)
            await self.store.apply(attempt.task.id, cut_short)
        troubles = [await self._close(attempt, run) for run in [*attempt.runs]]
        if not (troubles and (trouble := troubles[-1])):
            return ending
        if isinstance(ending, h.Asked) and ending.reason:
            return h.Asked(ending.job, Reason("question", f"{ending.reason.detail}\n{trouble.detail}"))
        return h.Stuck(ending.job, trouble)

    async def _settle(self, attempt: Attempt, report: h.Passed | h.Ending) -> Task | None:
        return await self.store.transact(endings.settle, attempt, report, self.api.agent.backend().name)

    async def _report_progress(self, attempt: Attempt) -> None:
        """For `status` in other terminals. It is done beside the agent, so that no tool call waits for it."""
        reported = ""
        while True:
            await anyio.sleep(PROGRESS_INTERVAL)
            if attempt.task.state is State.WORKING and attempt.progress != reported:
                reported = attempt.progress
                await self.store.apply(attempt.task.id, h.Progressed(attempt.job, reported))
