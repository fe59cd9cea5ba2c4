"""How much room a disk has. A file system that gives no size, as one on FUSE may, is never short of it."""

import os
from math import inf
from pathlib import Path

from treadle_plugins.git import GitError

FEW_BYTES, FEW_INODES = 64 << 20, 1000
AMPLE = 10
SHARE_OF_ROOM = 0.8
"""What one task's work may take of the free space. The rest is for the database and the other tasks."""


def is_nearly_full(folder: Path) -> bool:
    disk = os.statvfs(folder)
    return _free_bytes(disk) < FEW_BYTES or (disk.f_files > 0 and disk.f_favail < FEW_INODES)


def has_ample_room(folder: Path, size: int, files: int) -> bool:
    """Whether so many bytes and files, which only save time, are no great part of what is free."""
    disk = os.statvfs(folder)
    has_inodes = not disk.f_files or disk.f_favail > FEW_INODES + files * AMPLE
    return has_inodes and _free_bytes(disk) > FEW_BYTES + size * AMPLE


def require_room(folder: Path, size: int) -> None:
    """Raises `GitError`. Git itself would write until the disk is full, and leave it so."""
    free = _free_bytes(os.statvfs(folder))
    if size > SHARE_OF_ROOM * free:
        room = f"the disk of {folder} has only {free / 1e6:,.1f} MB free"
        raise GitError(f"the work takes {size / 1e6:,.1f} MB, and {room}")


def _free_bytes(disk: os.statvfs_result) -> float:
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else inf
