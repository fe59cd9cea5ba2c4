"""How much of the disk a slot takes. A count costs time for each file, so it waits until it can matter."""

import math
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from treadle._events.sandbox import Sandbox, nearest

SHARE_OF_ROOM = 0.8
"""What one slot, or one file, may take of the room that it has. The rest is for the other slots."""
FASTEST_WRITES = 4 << 30
"""Bytes a second. No count is due before a folder could have grown past its limit at this rate."""
CHEAP = 0.01
"""A count that takes more CPU seconds than this is followed by a rest."""
REST = 10
"""How many times longer than the count that rest is."""
SMALL = 1 << 20


@dataclass
class _Count:
    """What is known of a folder. It outlasts a command, so that short commands add up."""

    used: int = 0
    free: float = 0
    cost: float = 0
    at: float = field(default_factory=time.monotonic)


@lru_cache(maxsize=4096)
def _last_count(folder: Path) -> _Count:
    return _Count(free=free_space(folder))


def free_space(folder: Path) -> float:
    """Infinite where the file system does not say."""
    with suppress(OSError):
        if (status := os.statvfs(folder)).f_blocks:
            return status.f_bavail * status.f_frsize
    return math.inf


def file_size_limit(sandbox: Sandbox) -> int | None:
    """`max_file_size`, or less if a file of that size would fill the slot's disk."""
    if sandbox.max_file_size is None:
        return None
    rooms = (max(SHARE_OF_ROOM * free_space(folder), SMALL) for folder in sandbox.metered)
    return int(min([sandbox.max_file_size, *rooms]))


def counted_folders(sandbox: Sandbox, temp_dir: str | None) -> list[Path]:
    """The metered folders and the temp folder, each once, leaving out what the command cannot write."""
    folders = {
        folder
        for folder in sandbox.metered
        if nearest(folder, sandbox.writable) or any(nearest(root, [folder]) for root in sandbox.writable)
    }
    if temp_dir and (temp := Path(temp_dir).resolve()) in sandbox.writable:
        folders.add(temp)
    return [folder for folder in folders if not any(up in folders for up in folder.parents)]


class DiskMeter:
    """Holds one command's folders to `limit`."""

    def __init__(self, folders: Sequence[Path], limit: int, began: float) -> None:
        """`began` is from before the command's start, so that its very first writes count as its own."""
        self._counts = {folder: _last_count(folder) for folder in folders}
        self._limit = limit
        self._since = began

    def due(self) -> bool:
        now, cost = time.monotonic(), sum(count.cost for count in self._counts.values())
        return self.is_filling() or any(
            (cost < CHEAP or now - count.at > cost * REST) and (now - count.at) * FASTEST_WRITES > margin
            for count, _, margin in self._margins()
        )

    def is_filling(self) -> bool:
        """Whether a disk has lost more room since the last count than its folder had to spare."""
        return any(count.free - free > max(margin, SMALL) for count, free, margin in self._margins())

    def respite(self) -> float:
        """Seconds in which no command can take half of what is free."""
        return min(map(free_space, self._counts), default=math.inf) / FASTEST_WRITES / 2

    def _margins(self) -> Iterator[tuple[_Count, float, float]]:
        """Each count, with what is free on its disk now, and by how much its folder may grow."""
        left = self._limit - sum(count.used for count in self._counts.values())
        for folder, count in self._counts.items():
            free = free_space(folder)
            yield count, free, min(left, SHARE_OF_ROOM * (count.used + free) - count.used)

    def excess(self) -> tuple[int, int] | None:
        """Count. Gives what is used and what is allowed, if the command has written its way past that.

        A command that writes little goes free even in a full slot, so that `rm` and `git commit` still work.
        """
        written = 0
        for folder, count in self._counts.items():
            count.at, began = time.monotonic(), time.thread_time()
            count.used, new = _measure(folder, self._since)
            count.free, count.cost = free_space(folder), time.thread_time() - began
            written += new
        counts = self._counts.values()
        bounds = [(sum(count.used for count in counts), float(self._limit))]
        bounds += [(count.used, SHARE_OF_ROOM * (count.used + count.free)) for count in counts]
        for used, allowed in bounds:
            if used > allowed and written > max(allowed / 100, SMALL):
                self._since = time.time()  # An agent's CLI lives on, and must not pay twice for these bytes.
                return used, int(allowed)
        return None


def _measure(top: Path, since: float) -> tuple[int, int]:
    """The bytes on disk below `top`, and how many of them are in files that have changed since then."""
    used = new = 0
    linked: set[int] = set()
    folders = [str(top)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                try:
                    status = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    folders.append(entry.path)
                    used += status.st_blocks * 512
                elif status.st_ino not in linked:
                    if status.st_nlink > 1:
                        linked.add(status.st_ino)
                    used += status.st_blocks * 512
                    new += status.st_blocks * 512 if status.st_ctime >= since else 0
    return used, new
