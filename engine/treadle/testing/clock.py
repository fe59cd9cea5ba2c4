"""A clock that moves only when it is told to."""

import asyncio
import heapq
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from treadle._clock import Callback, Clock, Handle

_SPINS = 25  # A task that is about to sleep gets this many turns of the event loop to get there.
_FEW_SPINS = 3  # These are enough for a task that a queue lets go.
_CENTURY = 100 * 365 * 86400


@dataclass(order=True)
class _Due:
    when: datetime
    place: int
    callback: Callback | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class FakeClock(Clock):
    """Drives `api.clock` and the log's times. Budgets and process timeouts stay on real time."""

    def __init__(self, start: datetime = datetime(2026, 1, 1, tzinfo=UTC)) -> None:
        if start.tzinfo is None:
            raise ValueError("start needs a time zone: pass tzinfo=datetime.UTC")
        self._now = start.astimezone(UTC)
        self._due: list[_Due] = []
        self._places = itertools.count()
        # The timers' running callbacks, each with the tasks that are older than it.
        self._jobs: dict[asyncio.Task[Any] | None, set[asyncio.Task[Any]]] = {}
        self._waiting: Counter[asyncio.Task[Any] | None] = Counter()
        self._changed = asyncio.Event()

    def now(self) -> datetime:
        return self._now

    def time(self) -> float:
        return self._now.timestamp()

    def call_later(self, seconds: float, callback: Callback) -> Handle:
        return self.call_at(self._now + timedelta(seconds=seconds), callback)

    def call_at(self, when: datetime, callback: Callback) -> Handle:
        due = _Due(when, next(self._places), callback)
        heapq.heappush(self._due, due)
        return due

    async def sleep(self, seconds: float) -> None:
        if seconds <= 0:
            return await asyncio.sleep(0)
        woken = asyncio.Event()
        due = self.call_later(min(seconds, _CENTURY), woken.set)
        try:
            with self.queueing():
                await woken.wait()
        finally:
            due.cancel()

    @contextmanager
    def queueing(self) -> Iterator[None]:
        # A callback may wait in a task that it started, as under asyncio.wait_for.
        task = asyncio.current_task()
        owners = (job for job, older in reversed(self._jobs.items()) if task not in older)
        job = next(owners, None)
        self._waiting[job] += 1
        self._changed.set()
        try:
            yield
        finally:
            self._waiting -= Counter([job])

    async def advance(self, seconds: float) -> None:
        """Fire what falls due, in order and each at its own time, waiting for each to end or to sleep."""
        if seconds < 0:
            raise ValueError("a clock cannot go back")
        end = self._now + timedelta(seconds=seconds)
        await self._settle(_SPINS)
        while self._due and self._due[0].when <= end:
            due = heapq.heappop(self._due)
            if due.callback is not None:
                self._now = max(self._now, due.when)
                older = asyncio.all_tasks()
                if (job := due.callback()) is not None:
                    self._jobs[job] = older
                    job.add_done_callback(self._ended)
                await self._settle(_FEW_SPINS if job else _SPINS)
        self._now = max(self._now, end)

    def suspend(self, seconds: float) -> None:
        """Let time pass as it does while the machine sleeps: nothing fires until the next `advance`."""
        self._now += timedelta(seconds=seconds)

    def _ended(self, job: asyncio.Task[None]) -> None:
        del self._jobs[job]
        self._changed.set()

    async def _settle(self, spins: int) -> None:
        while True:
            for _ in range(spins):
                await asyncio.sleep(0)
            if all(self._waiting[job] for job in self._jobs):
                return
            self._changed.clear()
            await self._changed.wait()
