"""`api.clock`."""

import asyncio
import math
import traceback
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any, TypeVarTuple

from treadle._agents.context import SessionContext
from treadle._clock import Handle
from treadle._errors import describe
from treadle._tasks import Tasks, is_crash

Args = TypeVarTuple("Args")


class Timer:
    __slots__ = ("_again", "_args", "_cancelled", "_fn", "_handle", "_plugin", "_task", "_timers")

    def __init__(
        self,
        timers: "Timers",
        plugin: str,
        fn: Callable[..., Awaitable[object]],
        args: tuple[Any, ...],
        again: "Callable[[Timer], Handle] | None",
    ) -> None:
        self._timers = timers
        self._plugin = plugin
        self._fn = fn
        self._args = args
        self._again = again
        self._handle: Handle | None = None
        self._task: asyncio.Task[None] | None = None
        self._cancelled = timers.stopped
        if not self._cancelled:
            timers.waiting.add(self)
            if again is None:
                timers.context.busy.hold()

    def cancel(self) -> None:
        """It never fires again. A callback that is running goes on."""
        self._cancelled = True
        if self._handle is not None:
            self._handle.cancel()
        if self in self._timers.waiting:
            self._timers.waiting.remove(self)
            if self._again is None:
                self._timers.context.busy.release()

    def _fire(self) -> asyncio.Task[None] | None:
        if self._cancelled:
            return None
        if self._again is None:
            self._timers.waiting.remove(self)
        else:
            self._handle = self._again(self)
        if self._task is not None:
            # The last callback still runs, and there are never two at once.
            return None
        self._task = self._timers.tasks.start(self._run())
        return self._task

    async def _run(self) -> None:
        context = self._timers.context
        try:
            if not self._cancelled:
                await self._fn(*self._args)
        except BaseException as error:
            if not is_crash(error):
                raise
            trace = traceback.format_exc()
            context.log.engine("timer.error", source=self._plugin, error=describe(error), traceback=trace)
        finally:
            self._task = None
            if self._again is None:
                context.busy.release()


class Timers:
    """All the timers of a session."""

    def __init__(self, context: SessionContext) -> None:
        self.context = context
        self.tasks = Tasks()
        self.waiting: set[Timer] = set()
        self.stopped = False

    def stop(self) -> None:
        self.stopped = True
        for timer in list(self.waiting):
            timer.cancel()
        self.tasks.cancel()


class ClockApi:
    def __init__(self, timers: Timers, plugin: str) -> None:
        self._timers = timers
        self._clock = timers.context.clock
        self._plugin = plugin

    def now(self) -> datetime:
        """Aware, in UTC."""
        return self._clock.now()

    async def sleep(self, seconds: float) -> None:
        with self._timers.context.hooks.waiting(self._plugin):
            await self._clock.sleep(seconds)

    def after(self, seconds: float, fn: Callable[[*Args], Awaitable[object]], *args: *Args) -> Timer:
        """Run `fn(*args)` once. The session is not idle until it has."""
        if not math.isfinite(seconds):
            raise ValueError(f"a timer cannot wait for {seconds} seconds")
        timer = Timer(self._timers, self._plugin, fn, args, None)
        timer._handle = self._clock.call_later(seconds, timer._fire)
        return timer

    def every(self, seconds: float, fn: Callable[[*Args], Awaitable[object]], *args: *Args) -> Timer:
        """Run `fn(*args)` at each interval, leaving out the ticks that come while it still runs."""
        if not 0 < seconds < math.inf:
            raise ValueError(f"the interval must be a positive number of seconds, not {seconds}")
        return self._repeat(fn, args, lambda timer: self._clock.call_later(seconds, timer._fire))

    def cron(
        self, expr: str, fn: Callable[[*Args], Awaitable[object]], *args: *Args, tz: str = "UTC"
    ) -> Timer:
        """Run `fn(*args)` as crontab(5) would. Times missed while the machine slept fire once."""
        from treadle._engine.cron import Cron

        cron = Cron(expr, tz)
        return self._repeat(fn, args, lambda timer: self._clock.call_at(cron.after(self.now()), timer._fire))

    def _repeat(
        self, fn: Callable[..., Awaitable[object]], args: tuple[Any, ...], again: Callable[[Timer], Handle]
    ) -> Timer:
        timer = Timer(self._timers, self._plugin, fn, args, again)
        timer._handle = again(timer)
        return timer
