"""`api.queue`: named queues, which all the plugins of a session share."""

from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass

import anyio

from treadle._clock import Clock


@dataclass
class _Queue:
    limit: int
    places: anyio.Semaphore
    users: int = 0


class Queues:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._queues: dict[str, _Queue] = {}

    @asynccontextmanager
    async def enter(
        self, name: str, limit: int, waiting: AbstractContextManager[None]
    ) -> AsyncIterator[None]:
        if limit < 1:
            raise ValueError(f"the limit of the queue {name!r} must be at least 1, not {limit}")
        queue = self._queues.setdefault(name, _Queue(limit, anyio.Semaphore(limit)))
        if queue.limit != limit:
            raise ValueError(f"the queue {name!r} is in use with the limit {queue.limit}, not {limit}")
        queue.users += 1
        try:
            with waiting, self._clock.queueing():
                await queue.places.acquire()
            try:
                yield
            finally:
                queue.places.release()
        finally:
            queue.users -= 1
            if not queue.users:
                del self._queues[name]
