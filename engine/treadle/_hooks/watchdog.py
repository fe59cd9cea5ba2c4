"""Budgets. One thread samples the running hooks, because a timer for each would cost more than the hook."""

import asyncio
import threading
import time
from collections.abc import Callable

from treadle._hooks.frame import ENDED, Frame

TICK = 0.02
IDLE_TICK = 0.1
"""The tick while no event is open, so that an idle session costs next to nothing."""
LONGEST_TICK = 0.25
"""A longer gap with no computing means that the process was stopped, which is no hook's doing."""
BLOCKED_AFTER = 1.0


class Watchdog:
    """Owns the thread that counts each running hook's time, and cancels one that is over its budget."""

    def __init__(self, loop: asyncio.AbstractEventLoop, observe: Callable[..., None]) -> None:
        self.roots: set[Frame] = set()
        self._loop = loop
        self._observe = observe
        # This is the time of a ping that the loop has not answered yet.
        self._pinged: float | None = None
        self._has_named_blocker = False
        # For each frame, this counts the cancellations that its task had before ours, and then ours.
        self._cancels: dict[Frame, tuple[int, int]] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="treadle-watchdog", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def release(self, frame: Frame) -> bool:
        """Take back our cancellations of this hook. Returns whether someone else wants its task cancelled."""
        assert frame.task is not None
        earlier, ours = self._cancels.pop(frame, (0, 0))
        for _ in range(ours):
            frame.task.uncancel()
        return frame.task.cancelling() > earlier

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
        for frame in self.roots.copy():
            while (inner := frame.inner) is not None:
                frame = inner
            if frame.waits or frame.spent == ENDED or frame.task is None:
                continue
            if stuck and frame.task is not running:
                continue  # Only the hook that holds the loop is to blame.
            # It may have started a moment ago, so the first sighting is free.
            frame.spent += hogged or (elapsed if frame.spent else 1e-9)
            if stuck > BLOCKED_AFTER and not self._has_named_blocker:
                self._has_named_blocker = True
                link = frame.link
                self._observe(
                    "loop.blocked", source=link.plugin, hook=link.name, event=frame.emission.spec.name
                )
            if frame.spent > frame.link.budget and not stuck:
                self._loop.call_soon_threadsafe(self._cancel, frame)
        if self._pinged is None:
            self._pinged = now
            self._loop.call_soon_threadsafe(self._pong)

    def _pong(self) -> None:
        self._pinged = None
        self._has_named_blocker = False

    def _cancel(self, frame: Frame) -> None:
        """Runs on every tick until the hook gives up, in case it swallows a cancellation."""
        if frame.task is not None and frame.spent < ENDED and not frame.waits and frame.inner is None:
            earlier, ours = self._cancels.get(frame, (frame.task.cancelling(), 0))
            self._cancels[frame] = earlier, ours + 1
            frame.task.cancel()
