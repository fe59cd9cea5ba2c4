"""The second half of an attempt: the `task.merge` hooks, which say yes, no, or that they cannot tell."""

from dataclasses import dataclass

from treadle import Api, Verdict
from treadle_plugins.factory.events import CannotTell, TaskMerge
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.pool import Slots
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.worker.attempt import Attempt, Run
from treadle_plugins.git import Git


@dataclass(kw_only=True)
class Checker:
    api: Api
    repo: Repository
    slots: Slots
    by_pull_request: bool

    async def check(self, attempt: Attempt) -> h.Ending:
        """In the slot where the work was done, or in a fresh one if an earlier job did it."""
        task, job = attempt.task, attempt.job
        assert task.base
        assert task.work
        if not self.api.listeners(TaskMerge):
            return self._allowed(job, [])
        if attempt.runs:
            slot = attempt.runs[-1].slot
            if not await self.slots.is_as_committed(slot):
                await Git(self.api, slot.path, slot=slot.path).ask("reset", "--quiet", task.work)
        elif await self.repo.obtain(task.work, task.ref):
            slot = await self.slots.open(f"{task.id}-{job}", task.work)
            attempt.runs.append(Run(slot, task.base))
        else:
            return h.Undecided(job, Reason("absent", subject=task.ref or task.work))
        requests: list[str] = []

        async def core(e: TaskMerge) -> Verdict:
            requests.extend(e.review)
            return Verdict()

        attempt.last_turn = None
        e = TaskMerge(
            task_id=task.id,
            text=task.text,
            slot=slot.path,
            base=task.base,
            commit=task.work,
            labels=task.labels,
        )
        delivery = await self.api.deliver(e, core)
        verdict = delivery.result
        if verdict.deny is None:
            return self._allowed(job, [*dict.fromkeys(requests)])
        if delivery.failures or isinstance(verdict, CannotTell):
            return h.Undecided(job, Reason("undecided", verdict.deny))
        return _of_denial(attempt, verdict.deny)

    def _allowed(self, job: str, concerns: list[str]) -> h.Ending:
        if self.by_pull_request:
            return h.AllowedForPull(job, concerns=tuple(concerns))
        return h.Allowed(job, Reason("review", "\n".join(concerns)) if concerns else None)


def _of_denial(attempt: Attempt, denial: str) -> h.Ending:
    # A reviewer whose model was away has not judged the work, whatever its hook makes of that.
    turn = attempt.last_turn
    if turn and turn.outcome == "error":
        return h.Undecided(attempt.job, Reason("undecided", f"{denial} {turn.reason}"))
    return h.Failed(attempt.job, Reason("denied", denial))
