"""A program that kills engines beside one that lives on, as whichever user runs it.

Usage: python -m support.killed_engines FOLDER. Prints the temp folders at three moments, as JSON.
"""

import asyncio
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from treadle import Engine
from treadle_plugins import SlotGuard

KILLS = 48
WITH_A_COMMAND = 3
LITTER = 'mkdir -p "$TMPDIR/a/b" && chmod 0 "$TMPDIR/a" && touch ready && exec sleep 100'


async def engine(folder, ready, command):
    folder.mkdir()
    async with Engine([SlotGuard(sandbox="bwrap")] if command else [], run_dir=folder / "run") as started:
        if command:
            running = asyncio.create_task(started.api.process.run(["sh", "-c", LITTER], slot=folder))
            while not ((folder / "ready").exists() or running.done()):
                await asyncio.sleep(0.01)
        os.write(ready, b".")
        await asyncio.sleep(100)


def forked(folder, *, command):
    """The id of a process whose engine runs."""
    waiting, ready = os.pipe()
    if not (pid := os.fork()):
        try:
            asyncio.run(engine(folder, ready, command))
        finally:
            os._exit(1)
    os.close(ready)
    assert os.read(waiting, 1)
    return pid


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def main(top):
    (temp := top / "temp").mkdir()
    tempfile.tempdir = str(temp)
    (temp / "treadle-notes").mkdir()

    def folders():
        return sorted(path.name for path in temp.iterdir())

    async def start():
        async with Engine([], run_dir=top / "next"):
            pass

    asyncio.run(start())  # The forks then have all that they import.
    alive = forked(top / "alive", command=True)
    try:
        seen = {"alive": folders()}
        for n in range(KILLS):
            kill(forked(top / str(n), command=n >= KILLS - WITH_A_COMMAND))
        seen["killed"] = folders()
        asyncio.run(start())
        print(json.dumps(seen | {"next": folders()}))
    finally:
        kill(alive)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
