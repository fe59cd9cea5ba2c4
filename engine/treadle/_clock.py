"""The clock that the engine waits on. Tests swap it for a fake."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import Protocol

Callback = Callable[[], "asyncio.Task[None] | None"]
"""Returns the task that it started, if any, for a fake clock to wait on."""

_LONGEST_WAIT = 20.0


class Handle(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def time(self) -> float:
        """Seconds since the epoch."""

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.time(), UTC)

    async def sleep(self, seconds: float) -> None: ...

    def queueing(self) -> AbstractContextManager[None]:
        """The current task waits in a queue, whose holder may be asleep on this clock."""
        return nullcontext()

    def call_later(self, seconds: float, callback: Callback) -> Handle: ...

    def call_at(self, when: datetime, callback: Callback) -> Handle: ...


class SystemClock(Clock):
    time = staticmethod(time.time)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def call_later(self, seconds: float, callback: Callback) -> Handle:
        return asyncio.get_running_loop().call_later(seconds, callback)

    def call_at(self, when: datetime, callback: Callback) -> Handle:
        return _Alarm(self, when.timestamp(), callback)


class _Alarm:
    """Waits in short steps, because the event loop's clock stands still while the machine sleeps."""

    def __init__(self, clock: Clock, due: float, callback: Callback) -> None:
        self._clock = clock
        self._due = due
        self._callback = callback
        self._wait()

    def cancel(self) -> None:
        self._handle.cancel()

    def _wait(self) -> None:
        self._handle = self._clock.call_later(min(self._due - self._clock.time(), _LONGEST_WAIT), self._wake)

    def _wake(self) -> None:
        if self._clock.time() < self._due:
            self._wait()
        else:
            self._callback()
