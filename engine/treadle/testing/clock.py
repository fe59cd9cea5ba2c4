"""A clock that moves only when it is told to."""

import asyncio
import heapq
import itertools
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from treadle._clock import Callback, Clock, Handle

_SPINS = 25  # turns of the event loop, for a task that is about to sleep to get there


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
        # Each sleeping task, and the timer's callback that waits for it, if one does.
        self._sleepers: dict[asyncio.Task[Any] | None, asyncio.Task[None] | None] = {}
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
        task, woken = asyncio.current_task(), asyncio.Event()

        def wake() -> asyncio.Task[None] | None:
            woken.set()
            return self._sleepers.pop(task)

        self._sleepers[task] = None
        self._changed.set()
        due = self.call_later(seconds, wake) if seconds != float("inf") else None
        try:
            await woken.wait()
        finally:
            self._sleepers.pop(task, None)
            if due is not None:
                due.cancel()

    async def advance(self, seconds: float) -> None:
        """Fire what falls due, in order and each at its own time, waiting for each to end or to sleep."""
        if seconds < 0:
            raise ValueError("a clock cannot go back")
        end = self._now + timedelta(seconds=seconds)
        await _spin()
        while self._due and self._due[0].when <= end:
            due = heapq.heappop(self._due)
            if due.callback is not None:
                self._now = max(self._now, due.when)
                others = asyncio.all_tasks()
                job = due.callback()
                await (_spin() if job is None else self._settle(job, others - {job}))
        self._now = max(self._now, end)

    def suspend(self, seconds: float) -> None:
        """Let time pass as it does while the machine sleeps: nothing fires until the next `advance`."""
        self._now += timedelta(seconds=seconds)

    async def _settle(self, job: asyncio.Task[None], others: set[asyncio.Task[Any]]) -> None:
        job.add_done_callback(lambda _: self._changed.set())
        while not job.done():
            # Its sleep may be in a task that it started, as under asyncio.wait_for.
            if sleepers := self._sleepers.keys() - others:
                self._sleepers.update(dict.fromkeys(sleepers, job))
                return
            self._changed.clear()
            await self._changed.wait()


async def _spin() -> None:
    for _ in range(_SPINS):
        await asyncio.sleep(0)
