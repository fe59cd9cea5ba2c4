"""`api.subscribe`: the log's records for plugins, each of which reads at its own pace."""

import asyncio
import inspect
import json
import threading
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from fnmatch import fnmatchcase

import anyio

from treadle._errors import describe
from treadle._log import Log, Record
from treadle._tasks import Busy, Tasks, is_crash

MAX_BACKLOG = 32 << 20
"""Bytes of records that may wait for one subscriber."""
PATIENCE = 3.0
"""Seconds for which the session's end waits for all subscribers together."""
_FAILURE = "subscriber.error"

Subscriber = Callable[[Record], object]
Tell = Callable[[str, str], None]
_reading: ContextVar["Subscription | None"] = ContextVar("treadle_subscription", default=None)


class Subscription:
    """Owns the records that one subscriber has yet to read, and the task that hands them over."""

    def __init__(self, owner: "Subscriptions", plugin: str, fn: Subscriber, checks: Sequence[str]) -> None:
        self._owner = owner
        self._plugin = plugin
        self._fn = fn
        self._checks = checks
        self._backlog: deque[bytes] = deque()
        self._size = 0
        self._reader: asyncio.Task[None] | None = None

    def cancel(self) -> None:
        """No more records are handed over. A call that is under way goes on."""
        self._owner.remove(self)
        self._backlog.clear()

    def _offer(self, check: str, line: bytes) -> None:
        if self._checks and not any(fnmatchcase(check, pattern) for pattern in self._checks):
            return
        if _reading.get() is self:
            return  # It wrote this record itself, and might answer it with another without end.
        if self._size > MAX_BACKLOG:
            self._owner.tell(
                "engine", f"The plugin {self._plugin} is too far behind the log, and misses records."
            )
            return
        self._backlog.append(line)
        self._size += len(line)
        if self._reader is None:
            self._owner.busy.hold()
            self._reader = self._owner.tasks.start(self._read())

    async def _read(self) -> None:
        _reading.set(self)
        try:
            while self._backlog:
                line = self._backlog.popleft()
                self._size -= len(line)
                await self._hand_over(json.loads(line))
                await asyncio.sleep(0)  # A subscriber that never waits must not keep the loop to itself.
        finally:
            self._reader = None
            self._owner.busy.release()

    async def _hand_over(self, record: Record) -> None:
        check = record["check"]
        try:
            if inspect.iscoroutinefunction(self._fn):
                await self._fn(record)
                return
            result = await _in_a_daemon_thread(self._fn, record)
            if inspect.isawaitable(result):
                await result
        except BaseException as error:
            if not is_crash(error):
                raise
            if check != _FAILURE:  # Two broken subscribers would keep each other busy.
                trace = traceback.format_exc()
                self._owner.log.engine(_FAILURE, source=self._plugin, error=describe(error), traceback=trace)


async def _in_a_daemon_thread(fn: Subscriber, record: Record) -> object:
    """Python waits for a pool's threads when it exits, so a stuck subscriber would keep the process alive."""
    outcome, ended = Future[object](), Future[None]()
    ended.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(fn(record))
        except BaseException as error:
            outcome.set_exception(error)
        ended.set_result(None)

    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    await asyncio.wrap_future(ended)  # An asyncio future cannot carry every exception.
    return outcome.result()


class Subscriptions:
    """Owns a session's subscriptions, and what is left of its patience with them."""

    def __init__(self, log: Log, tell: Tell) -> None:
        self.log = log
        self.tell = tell
        self.tasks = Tasks()
        self.busy = Busy()
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._active: list[Subscription] = []
        self._patience = PATIENCE

    def add(self, plugin: str, fn: Subscriber, checks: Sequence[str]) -> Subscription:
        if not callable(fn):
            raise TypeError(f"subscribe takes a function and then the names of records, not {fn!r:.80}")
        for check in checks:
            if not isinstance(check, str):
                raise TypeError(f"subscribe takes each name of a record as text, not {check!r:.80}")
        self._active = [*self._active, subscription := Subscription(self, plugin, fn, checks)]
        self.log.on_line = self._publish
        return subscription

    def remove(self, subscription: Subscription) -> None:
        self._active = [other for other in self._active if other is not subscription]

    async def catch_up(self) -> None:
        started = anyio.current_time()
        with anyio.move_on_after(self._patience):
            await self.busy.wait()
        self._patience -= anyio.current_time() - started

    async def close(self) -> None:
        await self.catch_up()
        behind = [subscription._plugin for subscription in self._active if subscription._reader]
        self.log.on_line = None
        for plugin in behind:
            self.tell("engine", f"The session ended before the plugin {plugin} had read all of its records.")
        self.tasks.cancel()
        await self.tasks.join(PATIENCE)

    def _publish(self, check: str, line: bytes) -> None:
        if threading.get_ident() != self._thread:  # `observe` was called in a thread.
            self._loop.call_soon_threadsafe(self._publish, check, line)
            return
        for subscription in self._active:
            subscription._offer(check, line)
