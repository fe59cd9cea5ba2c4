"""How long the command takes to start, and how the factory's state grows."""

import os
import sys
from pathlib import Path
from time import perf_counter

import anyio
from pairs import Row, paired


async def start(folder):
    # Both sides get cached bytecode, as they do once installed.
    env = {"PATH": os.environ["PATH"], "PYTHONPYCACHEPREFIX": str(folder)}

    def timed(*argv):
        async def measure():
            started = perf_counter()
            await anyio.run_process(argv, env=env, cwd=folder)
            return perf_counter() - started

        return measure

    ours = timed(Path(sys.executable).with_name("treadle"), "--help")
    theirs = timed(sys.executable, "-c", "import asyncio, anyio, pluggy, orjson")
    yield await paired("treadle --help", "importing four libraries", ours, theirs, rounds=21, target=2.5)


async def state(folder):
    from factory_state import measure

    for what, large, small in await anyio.to_thread.run_sync(measure):
        target = 10 if "status" in what else 1.25
        yield Row(f"{what}, 10,000 tasks done", "1,000 done", large, small, large / small, target)
