"""What happens when a task's own agent stops, and the two ways that it has to stop short."""

from contextlib import suppress
from dataclasses import dataclass

from treadle import Stop, ToolResult, TreadleError
from treadle_plugins.factory.landing.afterwards import is_still_there
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.left_out import describe
from treadle_plugins.factory.slots.pool import Slots
from treadle_plugins.factory.store import filing
from treadle_plugins.factory.store.tasks import TaskStore, in_state, lookup
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.drafts import Refused
from treadle_plugins.factory.tasks.model import FREEING, OPEN, State, Task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.worker.attempt import Attempt, Run
from treadle_plugins.factory.worker.prompts import NOTHING_CHANGED
from treadle_plugins.git import GitError

MAX_AFTER = 20
"""A task that comes after so many others may wait for no more, so an agent cannot put it off for ever."""
MOST_NAMED = 30
_END_YOUR_TURN = "Now end your turn, with a few words on how things stand."


@dataclass(kw_only=True)
class Stopping:
    store: TaskStore
    repo: Repository
    slots: Slots

    async def before_gate(self, run: Run, answer: str) -> Stop | None:
        """What the agent must hear first, or the outcome that spares it the gate."""
        if run.own_ending:
            outcome = "waits" if isinstance(run.own_ending, h.Postponed) else "gave_up"
            return Stop(outcome=outcome, reason=run.own_ending.reason.detail if run.own_ending.reason else "")
        with suppress(TreadleError, OSError):  # The save at the attempt's end reports it.
            if items := await self.slots.untold(run.slot):
                return Stop(block=describe(items, "agent"))
            if run.first_answer is None and await self._is_unchanged(run):
                run.first_answer = self.store.mask(answer)
                return Stop(block=NOTHING_CHANGED)
        return None

    def give_up(self, attempt: Attempt, run: Run, reason: str) -> ToolResult:
        if not reason.strip():
            return ToolResult(text="Say why, so that a person can help.", is_error=True)
        run.own_ending = h.Stuck(attempt.job, Reason("gave-up", reason.strip()))
        return ToolResult(text=f"A person will read that, and nothing of yours lands. {_END_YOUR_TURN}")

    async def wait_for(self, attempt: Attempt, run: Run, task_id: str) -> ToolResult:
        other = await self.store.read(lookup, task_id)
        if other is None or other.state is State.CANCELLED or other.id == attempt.task.id:
            others = [task for task in await self.store.read(in_state, *OPEN) if task.id != attempt.task.id]
            lines = [f"{task.id}: {task.title}" for task in others[:MOST_NAMED]]
            return ToolResult(deny="\n".join(["No other open task has that id. These are open:", *lines]))
        if other.state in FREEING and not await self._has_landed_since(run, other):
            return ToolResult(deny=f"{other.id} is {other.state}, so to wait would bring nothing more.")
        try:
            await self.store.write(filing.add_after, attempt.task.id, other.id, MAX_AFTER)
        except Refused as refusal:
            return ToolResult(deny=f"This task cannot wait for that one: {refusal}")
        run.own_ending = h.Postponed(attempt.job, Reason("waited", names=[other.id]))
        return ToolResult(text=f"Your work is kept, and goes on once {other.id} has landed. {_END_YOUR_TURN}")

    async def _has_landed_since(self, run: Run, other: Task) -> bool:
        if other.commit is None or await is_still_there(self.repo, run.base, other):
            return False
        with suppress(GitError):
            return await is_still_there(self.repo, await self.repo.tip(), other)
        return True  # The remote is away, and the next attempt will ask it again.

    async def _is_unchanged(self, run: Run) -> bool:
        return await self.repo.tree(run.slot.saved or run.slot.start) == await self.repo.tree(run.base)
