"""Budgets. One thread samples the running hooks, because a timer for each would cost more than the hook."""

import asyncio
import threading
import time
from collections.abc import Callable
from math import inf
from typing import Any

from treadle._hooks.chain import Next

TICK = 0.02
IDLE_TICK = 0.1  # while no event is open, so that an idle session costs next to nothing
LONGEST_TICK = 0.25  # a longer, idle gap means that the process was stopped, which is no hook's doing
BLOCKED_AFTER = 1.0


class Watchdog:
    def __init__(self, loop: asyncio.AbstractEventLoop, observe: Callable[..., None]) -> None:
        self.roots: set[Next[Any, Any]] = set()
        self._loop = loop
        self._observe = observe
        self._pinged: float | None = None  # when the loop was pinged, until it answers
        self._named = False
        self._cancels: dict[Next[Any, Any], tuple[int, int]] = {}  # the task's earlier ones, and ours
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="treadle-watchdog", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def release(self, call: Next[Any, Any]) -> bool:
        """Take back our cancellations of this hook. Returns whether someone else wants its task cancelled."""
        assert call._task is not None
        earlier, ours = self._cancels.pop(call, (0, 0))
        for _ in range(ours):
            call._task.uncancel()
        return call._task.cancelling() > earlier

    def _watch(self) -> None:
        last, last_cpu = time.monotonic(), time.process_time()
        while not self._stop.wait(TICK if self.roots else IDLE_TICK) and not self._loop.is_closed():
            now, cpu = time.monotonic(), time.process_time()
            if self.roots:
                # A long gap spent computing means that one call, such as a regex, kept this thread out.
                hogged = min(now - last, cpu - last_cpu)
                self._sample(now, min(now - last, LONGEST_TICK), hogged if hogged > LONGEST_TICK else 0)
            last, last_cpu = now, cpu

    def _sample(self, now: float, elapsed: float, hogged: float) -> None:
        running = asyncio.current_task(self._loop)
        stuck = hogged or (0 if self._pinged is None else now - self._pinged)
        for call in self.roots.copy():
            while (inner := call._inner) is not None:
                call = inner
            if call._away or call._spent == inf or call._task is None:
                continue
            if stuck and call._task is not running:
                continue  # only the hook that holds the loop is to blame
            # It may have started a moment ago, so the first sighting is free.
            call._spent += hogged or (elapsed if call._spent else 1e-9)
            if stuck > BLOCKED_AFTER and not self._named:
                self._named, link = True, call._link
                self._observe("loop.blocked", source=link.plugin, hook=link.name, event=call._run.spec.name)
            if call._spent > call._link.budget and not stuck:
                self._loop.call_soon_threadsafe(self._cancel, call)
        if self._pinged is None:
            self._pinged = now
            self._loop.call_soon_threadsafe(self._pong)

    def _pong(self) -> None:
        self._pinged, self._named = None, False

    def _cancel(self, call: Next[Any, Any]) -> None:
        """Runs on every tick until the hook gives up, in case it swallows a cancellation."""
        if call._task is not None and call._spent < inf and not call._away and call._inner is None:
            earlier, ours = self._cancels.get(call, (call._task.cancelling(), 0))
            self._cancels[call] = earlier, ours + 1
            call._task.cancel()
