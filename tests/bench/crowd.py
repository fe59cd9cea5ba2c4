"""Many agents at once, and many turns in a row. Each run has a process of its own, to measure its memory."""

import asyncio
import gc
import json
import resource
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import anyio
from pairs import Row, paired

from treadle import Engine
from treadle.testing import Call, Say
from treadle_plugins import SlotGuard


async def apart(*args):
    return json.loads(
        (await anyio.run_process([sys.executable, __file__, *map(str, args)], stderr=None)).stdout
    )


async def crowd(folder):
    peaks = []

    def timed(count):
        async def measure():
            secs, peak = await apart("many", folder, count)
            peaks.append(peak)
            return secs

        return measure

    yield await paired(
        "1,000 agents, 10 file calls each", "100 agents", timed(1000), timed(100), rounds=3, target=12
    )
    yield Row("Peak memory of those", "the limit", max(peaks), 250, max(peaks) / 250, 1, "MB")


async def soak(folder):
    early, late = await apart("long", folder, 100_000)
    for what, unit, first, last in zip(
        ("Memory", "Descriptors", "Tasks"), ("MB", "", ""), early, late, strict=True
    ):
        yield Row(f"{what} after 100,000 turns", "after 10,000", last, first, last / first, 1.05, unit)


def files(prompt):
    for n in range(5):
        yield Call("Write", file_path=f"{n}.txt", content=prompt)
        assert prompt in (yield Call("Read", file_path=f"{n}.txt"))
    yield Say("Done.")


def forever(prompt):
    while True:
        yield Call("Write", file_path="f", content="x")
        yield Say("Done.")


async def many(folder, count):
    async def one(api, slot):
        agent = await api.agent.spawn("hello", slot=slot)
        assert (await api.agent.wait(agent.id)).outcome == "done"

    slots = [Path(tempfile.mkdtemp(dir=folder)) for _ in range(count + 1)]
    async with Engine([SlotGuard()], run_dir=folder / "run", model=files) as engine:
        await one(engine.api, slots.pop())  # first-use imports would flatter the ratio
        started = perf_counter()
        await asyncio.gather(*(one(engine.api, slot) for slot in slots))
        return perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


async def long(folder, turns):
    """Half of the turns are one agent's, and the rest belong to agents that come and go."""

    def standing():
        gc.collect()
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20
        return resident, len(list(Path("/proc/self/fd").iterdir())), len(asyncio.all_tasks())

    slot, marks = Path(tempfile.mkdtemp(dir=folder)), []
    async with Engine([SlotGuard()], run_dir=folder / "run", model=forever) as engine:
        api = engine.api
        resident = await api.agent.spawn("go", slot=slot)
        for done in range(100, turns + 1, 100):
            visitor = await api.agent.spawn("go", slot=slot)
            for agent in (resident, visitor) * 50:
                assert (await api.agent.wait(agent.id)).outcome == "done"
                await api.session.send(agent.id, "again")
            await engine.idle()
            await api.agent.close(visitor.id)
            if done in (turns // 10, turns):
                marks.append(standing())
    return marks


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[2]) as top:
        print(json.dumps(anyio.run({"many": many, "long": long}[sys.argv[1]], Path(top), int(sys.argv[3]))))
