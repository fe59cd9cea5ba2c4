"""A kind of job that, once it gets nowhere, is asked for again only when something has changed."""

from collections.abc import Awaitable, Callable
from math import inf
from pathlib import Path

import anyio

from treadle_plugins.factory.landing.watch import Standstill, fingerprint
from treadle_plugins.factory.store.views import Survey

QUICK_RETRIES = 3
"""Of an error. A loop that runs until it is idle waits for these, and no more."""
MAX_DELAY = 60


def subject_of(survey: Survey) -> object:
    """What a landing depends on in the rows. So does a start, because a landing may mend the target."""
    ready = [(task.id, task.work, task.approved, task.review) for task in survey.merging]
    return ready, [(task.id, task.state) for task in survey.contenders], survey.paused


class Duty:
    """Owns the last standstill of its job: what that was about, and how the watched files stood before it."""

    def __init__(self, now: Callable[[], float], rest: float = 0) -> None:
        """For `rest` seconds after an error or a red target, not even a change is a reason to ask again."""
        self.retry_at, self.rests_until = inf, -inf
        self._now, self._rest = now, rest
        self._stuck_on: object = None
        self._files: dict[Path, object] = {}
        self._errors = 0

    def is_wanted(self, subject: object) -> bool:
        """`subject` stands for the rows that the job would work on."""
        return subject != self._stuck_on or self._now() >= self.retry_at or self.files_changed()

    def files_changed(self) -> bool:
        return self._stuck_on is not None and fingerprint(self._files) != self._files

    def forget(self) -> None:
        self._stuck_on, self._files, self._errors, self.retry_at = None, {}, 0, inf

    async def run(self, subject: object, job: Callable[[], Awaitable[Standstill | None]]) -> None:
        # The files are looked at before the job is, so that no change during it is missed.
        before = fingerprint(self._files)
        self._stuck_on, self.retry_at = None, inf
        if (standstill := await job()) is None:
            return self.forget()
        self._files = {file: before.get(file) for file in standstill.files}
        self._errors = self._errors + 1 if standstill.is_error else 0
        if 0 < self._errors <= QUICK_RETRIES:
            await anyio.sleep(0.1 * 2**self._errors)
        elif self._files.keys() <= before.keys():  # Otherwise it runs once more, with the new files watched.
            delay = min(2 ** min(self._errors - QUICK_RETRIES, 10), MAX_DELAY) if self._errors else inf
            self._stuck_on, self.retry_at = subject, min(standstill.retry_at, self._now() + delay)
        if self._rest and (standstill.is_error or standstill.retry_at < inf):
            self.rests_until = self._now() + self._rest
        return None
