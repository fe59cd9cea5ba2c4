"""A sandboxed command under a network list, against the same command with the network open."""

from contextlib import AsyncExitStack
from time import perf_counter

from pairs import paired

from treadle import Engine
from treadle.testing import Call, Say
from treadle_plugins import SlotGuard

COMMANDS = 10


async def network(folder):
    slot = folder / "slot"
    slot.mkdir()

    def command(api, script):
        async def measure():
            started = perf_counter()
            done = await api.process.run(["bash", "-c", script], slot=slot)
            assert done.exit_code == 0, done
            return perf_counter() - started

        return measure

    def work(prompt):
        for _ in range(COMMANDS):
            assert (yield Call("Bash", command="echo ran")) == "ran"
        yield Say("Done.")

    def agent(api):
        async def measure():
            started = perf_counter()
            spawned = await api.agent.spawn("Work.", model=work, slot=slot)
            assert (await api.agent.wait(spawned.id)).outcome == "done"
            return (perf_counter() - started) / COMMANDS

        return measure

    async with AsyncExitStack() as stack:
        apis = []
        for name, entries in {"listed": ["example.org"], "open": None}.items():
            engine = Engine([SlotGuard(sandbox="bwrap", network=entries)], run_dir=folder / name)
            apis.append((await stack.enter_async_context(engine)).api)
        listed, peer = apis[0], "with no list"
        sides = [command(api, "true") for api in apis]
        yield await paired("A command in a slot, under a network list", peer, *sides, rounds=101, target=1.3)
        # One packet, to a closed port of its own loopback, makes the next command need a new namespace.
        spoiling = command(listed, "! : > /dev/tcp/127.0.0.1/9")
        yield await paired(
            "The same, when each needs a new loopback", peer, spoiling, sides[1], rounds=101, target=1.3
        )
        yield await paired(
            "An agent's Bash call, under a list", peer, *map(agent, apis), rounds=11, target=1.3
        )
