"""The session's background work."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any

import anyio


def is_crash(error: BaseException) -> bool:
    """Whether a plugin's code failed, as opposed to being told to stop."""
    # The code may only have awaited something that was cancelled.
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is not None and not task.cancelling()
    return isinstance(error, Exception | SystemExit)


class Tasks:
    """Tasks that start with no hook open, whoever asks for them."""

    def __init__(self) -> None:
        self._context = contextvars.copy_context()
        self._loop = asyncio.get_running_loop()
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work, context=self._context.copy())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def join(self, grace: float) -> None:
        """Wait for them all, cancelling those that outlast each `grace`."""
        while self._running:
            await asyncio.wait(self._running, timeout=grace)
            self.cancel()


class Busy:
    """Counts work in progress."""

    def __init__(self) -> None:
        self.count = 0
        self._none = asyncio.Event()

    def hold(self) -> None:
        self.count += 1
        self._none.clear()

    def release(self) -> None:
        self.count -= 1
        if not self.count:
            self._none.set()

    def __enter__(self) -> None:
        self.hold()

    def __exit__(self, *error: object) -> None:
        self.release()

    async def wait(self) -> None:
        while self.count:
            await self._none.wait()


class Scopes:
    """Work in other people's tasks, which can be cancelled and waited for as one."""

    def __init__(self) -> None:
        self._scopes: set[anyio.CancelScope] = set()
        self.busy = Busy()

    @contextmanager
    def enter(self, scope: anyio.CancelScope | None = None) -> Iterator[None]:
        scope = scope or anyio.CancelScope()
        self._scopes.add(scope)
        self.busy.hold()
        try:
            with scope:
                yield
        finally:
            self._scopes.discard(scope)
            self.busy.release()

    def cancel(self, after: float = 0) -> None:
        for scope in self._scopes:
            scope.deadline = min(scope.deadline, anyio.current_time() + after)

    async def end(self) -> None:
        self.cancel()
        await self.busy.wait()


class Shared:
    """Resources that are opened on first use and kept until the session ends."""

    def __init__(self) -> None:
        self._tasks = Tasks()
        self._values: dict[object, asyncio.Future[Any]] = {}
        self._closing = asyncio.Event()

    async def get(self, make: Callable[[], AbstractAsyncContextManager[Any]]) -> Any:
        if make not in self._values:
            self._values[make] = asyncio.Future()
            self._tasks.start(self._hold(make, self._values[make]))
        return await asyncio.shield(self._values[make])

    async def close(self, grace: float) -> None:
        self._closing.set()
        await self._tasks.join(grace)

    async def _hold(
        self, make: Callable[[], AbstractAsyncContextManager[Any]], value: asyncio.Future[Any]
    ) -> None:
        try:
            async with make() as opened:
                value.set_result(opened)
                await self._closing.wait()
        except Exception as error:
            if value.done():
                raise
            value.set_exception(error)
        finally:
            # Whoever asks next gets a new one.
            del self._values[make]
