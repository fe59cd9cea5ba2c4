"""The engine's hot paths."""

import asyncio
from datetime import UTC, datetime, timedelta
from time import perf_counter, process_time

import anyio
import orjson
import pluggy
import structlog
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from pairs import paired

from treadle import Engine, ToolCall, on


class Passes:
    def __init__(self, n):
        self.name = f"passes-{n}"

    @on("tool.call")
    async def wrap(self, api, e, next):
        return await next(e)


async def chain(folder, times=2000):
    spec, impl = pluggy.HookspecMarker("bench"), pluggy.HookimplMarker("bench")

    class Spec:
        @spec
        def tool_call(self, e): ...

    class Wraps:
        @impl(wrapper=True)
        def tool_call(self, e):
            return (yield)

    manager = pluggy.PluginManager("bench")
    manager.add_hookspecs(Spec)
    for _ in range(10):
        manager.register(Wraps())
    e = ToolCall(agent_id="a", call_id="c", tool="Bash", input={"command": "ls"}, cwd=folder)

    async def theirs():
        call, started = manager.hook.tool_call, perf_counter()
        for _ in range(times):
            call(e=e)
        return (perf_counter() - started) / times

    async with Engine(map(Passes, range(10)), run_dir=folder) as engine:

        async def ours():
            emit, started = engine.api.emit, perf_counter()
            for _ in range(times):
                await emit(e)
            return (perf_counter() - started) / times

        yield await paired(
            "An event through 10 hooks", "pluggy, 10 wrappers", ours, theirs, rounds=101, target=0.9
        )


async def observe(folder, times=2000):
    def timed(write):
        async def measure():
            started = perf_counter()
            for n in range(times):
                write("guard-deny", agentId="a1", tool="Write", path="/some/path", n=n)
            return (perf_counter() - started) / times

        return measure

    with (folder / "structlog.jsonl").open("ab") as file:
        peer = structlog.wrap_logger(
            structlog.BytesLogger(file),
            [structlog.processors.TimeStamper("iso"), structlog.processors.JSONRenderer(orjson.dumps)],
            wrapper_class=structlog.make_filtering_bound_logger(0),
        ).bind(plugin="engine")
        async with Engine(run_dir=folder) as engine:
            ours, theirs = timed(engine.api.observe), timed(peer.info)
            yield await paired(
                "observe, four fields", "structlog with orjson", ours, theirs, rounds=51, target=0.6
            )


async def process(folder, times=20):
    def timed(run):
        async def measure():
            started = perf_counter()
            for _ in range(times):
                await run(["true"])
            return (perf_counter() - started) / times

        return measure

    async with Engine(run_dir=folder) as engine:
        ours, theirs = timed(engine.api.process.run), timed(anyio.run_process)
        yield await paired('process.run(["true"])', "anyio.run_process", ours, theirs, rounds=41, target=1.3)


async def timers(folder, count=10_000):
    def timed(schedule):
        async def measure():
            left, done, started = count, asyncio.Event(), process_time()

            async def fire():
                nonlocal left
                left -= 1
                if not left:
                    done.set()

            for n in range(count):
                schedule(n / count / 10, fire)
            await done.wait()
            return (process_time() - started) / count

        return measure

    def add_job(seconds, fire):
        when = datetime.now(UTC) + timedelta(seconds=seconds)
        scheduler.add_job(fire, "date", run_date=when, misfire_grace_time=None)

    scheduler = AsyncIOScheduler(timezone=UTC)
    scheduler.start()
    async with Engine(run_dir=folder) as engine:
        ours, theirs = timed(engine.api.clock.after), timed(add_job)
        yield await paired(
            "CPU for each of 10,000 timers", "AsyncIOScheduler", ours, theirs, rounds=5, target=0.3
        )
    scheduler.shutdown()
