"""Telling that nothing in a slot has changed, which costs far less than having git read it in the sandbox."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

MOST_ENTRIES = 10_000
"""Beyond this, git is quicker, because it does not look into ignored folders."""
_LONGEST_TICK = 0.03


@dataclass(frozen=True)
class Stamp:
    digest: int
    """Any later change in the slot alters it, in its `.git` too."""
    entries: int
    has_inner_git: bool
    """Whether some folder below the top has a `.git`."""


def stamp(home: Path) -> Stamp | None:
    """None if there can be none."""
    try:
        if (found := _entries(home / "repo")) and has_passed(max(entry[1] for entry in found), home):
            own = str(home / "repo/.git")
            has_inner_git = any(path.lower().endswith("/.git") and path != own for path, _, _ in found)
            return Stamp(hash(tuple(found)), len(found), has_inner_git)
    except OSError:
        pass
    return None


def _entries(top: Path) -> list[tuple[str, int, int]] | None:
    """No program can set a file's time of change, and a new name in a folder changes the folder's."""
    found, folders = [("", top.lstat().st_ctime_ns, 0)], [str(top)]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if len(found) == MOST_ENTRIES:
                    return None
                about = entry.stat(follow_symlinks=False)
                found.append((entry.path, about.st_ctime_ns, about.st_size))
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return found


def has_passed(moment: int, home: Path) -> bool:
    """Wait for the file system's coarse clock, or a second change within one tick would not show."""
    clock, deadline = home / "clock", time.monotonic() + _LONGEST_TICK
    while time.monotonic() < deadline:
        clock.touch()
        if clock.stat().st_ctime_ns > moment:
            return True
        time.sleep(0.001)
    return False
