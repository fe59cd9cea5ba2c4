"""A CLI that one reply can end and the next can start again."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Generic, TypeVar

import anyio
from anyio.abc import TaskStatus

from treadle._errors import unwrap

T = TypeVar("T")


class RestartableCli(Generic[T]):
    """Holds what `run()` yields in a task of its own, as it has task groups that no one reply can enclose."""

    def __init__(self, run: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._run = run
        self._running: T | None = None

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        """Starts the CLI at once, so one that cannot start fails the spawn."""
        try:
            async with anyio.create_task_group() as self._tasks:
                await self.running()
                yield
                await self.stop()
        finally:
            self._running = None

    async def running(self) -> T:
        if self._running is None:
            self._stop, self._stopped = anyio.Event(), anyio.Event()
            try:
                self._running = await self._tasks.start(self._hold)
            except BaseExceptionGroup as group:
                raise unwrap(group) from None
        assert self._running is not None
        return self._running

    async def stop(self) -> None:
        """Returns when its whole process tree has ended."""
        self._running = None
        self._stop.set()
        await self._stopped.wait()

    async def _hold(self, *, task_status: TaskStatus[T]) -> None:
        try:
            async with self._run() as running:
                task_status.started(running)
                await self._stop.wait()
        finally:
            self._stopped.set()
