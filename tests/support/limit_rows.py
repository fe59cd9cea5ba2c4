"""A program that goes over each limit, as whichever user runs it. Every loop in it has a small bound.

Usage: python -m support.limit_rows KIND FOLDER. Prints what the agent read after each attempt, as JSON.
"""

import asyncio
import json
import sys
from pathlib import Path

from support.guarded import Yard, bash
from treadle_plugins import SlotGuard

LIMITS = {"max_file_size": "2 MiB", "max_memory": "48 MiB", "max_processes": 12, "max_disk": "6 MiB"}


def python(program):
    return f"python3 -ISc '{program}'"


def fill(folder):
    return f"mkdir {folder}; for n in 1 2 3 4 5 6 7 8; do head -c 1M /dev/zero > {folder}/$n; done"


# Those that the engine has to notice wait to be stopped. The others stay for two of its looks.
HOG = python('import time; held = b"x" * (64 << 20); time.sleep(100)')
HALF_HOG = python('import time; held = b"x" * (28 << 20); time.sleep(100)')
CROWD = "for n in $(seq 14); do sleep 100 & done; wait"
THREADS = "import threading as t, time; [t.Thread(target=time.sleep, args=[100]).start() for _ in range(14)]"
RESERVE = "import mmap, time; held = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, 0); time.sleep(0.6)"
SHARE = 'import os, time; held = b"x" * (20 << 20); os.fork(); os.fork(); time.sleep(0.6)'


def attempts(shared):
    """By how its row in docs/enforcement.md begins."""
    return {
        "write one file without end": "yes | head -c 8M > debug.log",
        "the same, ignoring the error": "(yes | head -c 8M > debug.log); rm debug.log",
        "fill its slot with many files": fill("many"),
        "clean up, or write a little, in a full slot": "echo small > note && sleep 0.3 && rm -r many",
        "fill its temp folder": f"{fill('$TMPDIR/many')}; sleep 100",
        "fill a `writable` folder": f"rm -r $TMPDIR/many; {fill(shared / 'many')}",
        "take too much memory in one process": HOG,
        "the same, spread over processes": f"(setsid {HALF_HOG} &); {HALF_HOG}",
        "reserve address space": python(RESERVE),
        "share memory between forks": python(SHARE),
        "start too many processes": CROWD,
        "start too many threads": python(THREADS),
    }


async def main(kind, top):
    yard, shared = Yard(top), top / "shared"
    tried = attempts(shared) | {"the kernel's ceiling": "ulimit -u"}
    async with yard.engine(SlotGuard(sandbox=kind, writable=[shared], **LIMITS)) as engine:
        seen = await yard.play(engine, *map(bash, tried.values()))
    print(json.dumps(dict(zip(tried, seen, strict=True))))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], Path(sys.argv[2])))
