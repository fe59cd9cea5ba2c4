"""Telling that nothing in a slot has changed, which costs far less than having git read it in the sandbox."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import anyio

T = TypeVar("T")

FEW_ENTRIES = 500
"""So many are looked at in about the time of a trip to a thread."""
MOST_ENTRIES = 10_000
"""Beyond this, git is quicker, because it does not look into ignored folders."""
_LONGEST_TICK = 0.03


@dataclass(frozen=True)
class Stamp:
    digest: int
    """Any later change in the slot alters it, in its `.git` too."""
    is_small: bool
    has_inner_git: bool
    """Whether some folder below the top has a `.git`."""


async def stamp(home: Path) -> Stamp | None:
    """None if there can be none."""
    top = f"{home}/repo"
    try:
        few = _entries(top, FEW_ENTRIES)
        found = few or await anyio.to_thread.run_sync(_entries, top, MOST_ENTRIES)
        if found and await has_passed(max(entry[1] for entry in found), home):
            own = f"{top}/.git"
            has_inner_git = any(path[-5:].lower() == "/.git" and path != own for path, _, _ in found)
            return Stamp(hash(tuple(found)), few is not None, has_inner_git)
    except OSError:
        pass
    return None


async def looking_at(entries: int, look: Callable[[], T]) -> T:
    """In a thread, unless they are few."""
    return look() if entries < FEW_ENTRIES else await anyio.to_thread.run_sync(look)


def _entries(top: str, most: int) -> list[tuple[str, int, int]] | None:
    """No program can set a file's time of change, and a new name in a folder changes the folder's."""
    found, folders = [("", os.lstat(top).st_ctime_ns, 0)], [top]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if len(found) == most:
                    return None
                about = entry.stat(follow_symlinks=False)
                found.append((entry.path, about.st_ctime_ns, about.st_size))
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return found


async def has_passed(moment: int, home: Path) -> bool:
    """Wait for the file system's coarse clock, or a second change within one tick would not show."""
    deadline = time.monotonic() + _LONGEST_TICK
    while True:
        os.utime(home)
        if home.stat().st_ctime_ns > moment:
            return True
        if time.monotonic() > deadline:
            return False
        await anyio.sleep(0.001)
