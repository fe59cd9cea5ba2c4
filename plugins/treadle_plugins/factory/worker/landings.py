"""When a worker takes a turn at the merge queue, and what it does around that."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from treadle_plugins.factory.landing.merge_queue import MergeQueue
from treadle_plugins.factory.store import views
from treadle_plugins.factory.store.views import Survey
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import Task
from treadle_plugins.factory.worker.duty import Duty, subject_of
from treadle_plugins.git import GitError

TURN_OF_OTHERS = 3
"""Seconds in which every other worker asks for a landing, after one that may have failed only here."""
LATEST_LANDING = 7 * 24 * 3600
"""Seconds after a task was cancelled in which its work is still looked for on the target."""


class Landings:
    """Owns the duty of landing, and which tasks a loop that winds down has yet to land."""

    def __init__(
        self, queue: MergeQueue, survey: Callable[[], Awaitable[Survey]], *, by_pull_request: bool
    ) -> None:
        self._queue, self._survey, self._by_pull_request = queue, survey, by_pull_request
        self.duty = Duty(queue.store.now, rest=TURN_OF_OTHERS if queue.store.database.shared else 0)
        self._to_finish: set[str] | None = None

    def wind_down(self, survey: Survey, attempts: Sequence[Task]) -> None:
        """Other workers and people may go on filling the queue, so only what is under way counts from now."""
        if self._to_finish is None:
            self._to_finish = {task.id for task in survey.merging}
        self._to_finish |= {task.id for task in attempts}

    def is_wanted(self, survey: Survey) -> bool:
        has_tasks = any(self._to_finish is None or task.id in self._to_finish for task in survey.merging)
        return has_tasks and self.duty.is_wanted(subject_of(survey))

    async def run(self, job: str) -> None:
        await self.duty.run(subject_of(await self._survey()), partial(self._queue.advance, job))
        await self.record_late_ones()

    async def record_late_ones(self) -> None:
        """A push may get through although its answer is lost, and a person may cancel its task meanwhile."""
        store, repo = self._queue.store, self._queue.repo
        if repo.remote is None or self._by_pull_request:  # The forge tells of a pull request.
            return
        for task in await store.read(views.cancelled_from_merge_queue, store.now() - LATEST_LANDING):
            with suppress(GitError):  # Its work may be on another machine, whose loop then asks.
                if task.work and (commit := await repo.landed(task.work, await repo.last_tip())):
                    await store.apply(task.id, h.Landed(commit))
