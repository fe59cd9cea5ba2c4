"""The processes below a supervisor, and their memory, as /proc shows them."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SUPPORTED = sys.platform == "linux"
_PAGE = os.sysconf("SC_PAGE_SIZE")
_OWN_SHARE = re.compile(rb"^Pss_(?:Anon|Shmem): +(\d+) kB", re.MULTILINE)


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    threads: int
    started: int
    resident: int


class Census:
    """Finds the descendants of `root`. It remembers the processes that are none, and reads each only once."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._strangers: dict[int, int] = {}
        """Each one's inode in /proc, which tells it from a later process with its number."""

    def take(self) -> list[Process]:
        """Parents come before their children."""
        with os.scandir("/proc") as entries:
            inodes = {int(entry.name): entry.inode() for entry in entries if entry.name.isdigit()}
        known = {pid: inode for pid, inode in self._strangers.items() if inodes.get(pid) == inode}
        children: dict[int, list[Process]] = {}
        for pid in inodes.keys() - known.keys() - {self._root}:
            if process := _read(pid):
                children.setdefault(process.parent, []).append(process)
        # One whose parent has just gone is in neither family, and is read again next time.
        self._strangers = known | {one.pid: inodes[one.pid] for one in _below([0, *known], children)}
        return _below([self._root], children)


def memory(process: Process) -> int:
    """Without what files back, and with only its share of the pages that it has in common with others."""
    try:
        report = Path(f"/proc/{process.pid}/smaps_rollup").read_bytes()
    except OSError:  # It has gone, or keeps its memory from view.
        return again.resident if (again := _read(process.pid)) else 0
    shares = _OWN_SHARE.findall(report)
    return sum(map(int, shares)) << 10 if shares else process.resident


def _read(pid: int) -> Process | None:
    """None if it has gone. A zombie still takes a place among the processes, and has no memory."""
    with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:  # noqa: PTH123
        fields = file.read().rpartition(b")")[2].split()
        parent, session, threads, started, pages = (int(fields[n]) for n in (1, 3, 17, 19, 21))
        return Process(pid, parent, session, threads, started, pages * _PAGE)
    return None


def _below(roots: Iterable[int], children: Mapping[int, list[Process]]) -> list[Process]:
    found = [child for root in roots for child in children.get(root, ())]
    for process in found:
        found += children.get(process.pid, ())
    return found
