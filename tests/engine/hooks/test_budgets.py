import asyncio
import re
import sys
import time

import pytest

from support import records, until
from support.engines import engine_in, hook, one_turn, writes
from support.faulty import Bell, Door, emit, faulty, hangs, kinds, raises
from treadle import Verdict, skip


async def test_only_the_inner_hook_is_cancelled_when_next_runs_in_another_task(tmp_path):
    @hook("tool.call")
    async def outer(api, e, next):
        result = await asyncio.wait_for(next(e), 60)
        await asyncio.sleep(0.05)  # a stray cancellation would land here
        return result

    done = await one_turn(tmp_path, outer, faulty(hangs, "tool.call"), model=writes("f"))
    assert done.outcome == "done" and len(records(tmp_path, "turn.complete")) == 1
    assert kinds(tmp_path) == [("faulty", "timeout")]


async def test_two_calls_of_next_at_once_each_have_their_budget_watched(tmp_path):
    @hook(Door)
    async def twice(api, e, next):
        return (await asyncio.gather(next(e), next(e)))[0]

    assert (await emit(tmp_path, Door(), twice, faulty(hangs, Door))).deny
    assert kinds(tmp_path) == [("faulty", "timeout")] * 2


async def test_the_budget_leaves_out_next_and_api_calls(tmp_path):
    @hook(Door, budget=0.3)
    async def waits(api, e, next):
        await api.clock.sleep(0.45)
        await api.process.run(["sleep", "0.45"])
        async with api.queue("q", 1):
            return await next(e)

    async def slow_core(e):
        await asyncio.sleep(0.45)
        return Verdict()

    async with engine_in(tmp_path, waits) as engine:
        async with engine.api.queue("q", 1):
            emitting = asyncio.ensure_future(engine.api.emit(Door(), slow_core))
            await asyncio.sleep(1.35)
        assert await emitting == Verdict()


async def test_a_hook_that_swallows_its_cancellation_cannot_call_next(tmp_path):
    ran = []

    @hook(Door, budget=0.05)
    async def stubborn(api, e, next):
        for _ in range(3):
            try:
                await asyncio.sleep(600)
            except asyncio.CancelledError:
                ran.append("cancelled")
        return await next(e)

    async def core(e):
        ran.append("core")

    assert (await emit(tmp_path, Door(), stubborn, core=core)).deny
    assert ran == ["cancelled"] * 3
    assert asyncio.current_task().cancelling() == 0


async def test_a_hook_that_blocks_the_loop_is_named_and_its_neighbour_is_not_charged(tmp_path):
    @hook(Door, budget=0.5)
    async def blocks(api, e, next):
        while not records(tmp_path, "loop.blocked"):
            time.sleep(0.05)
        return await next(e)

    @hook(Bell, budget=0.8)
    async def naps(api, e, next):
        await asyncio.sleep(0.01)

    async with engine_in(tmp_path, blocks, naps) as engine:
        _, verdict = await asyncio.gather(engine.api.emit(Bell()), engine.api.emit(Door()))
    assert verdict.deny
    assert records(tmp_path, "loop.blocked")[0]["source"] == "blocks"
    assert kinds(tmp_path) == [("blocks", "timeout")]


async def test_the_callers_cancellation_is_no_hook_failure(tmp_path):
    entered = []

    @hook(Door)
    async def waits(api, e, next):
        entered.append(e)
        await asyncio.sleep(600)

    async with engine_in(tmp_path, waits) as engine:
        emitting = asyncio.ensure_future(engine.api.emit(Door()))
        await until(lambda: entered)
        emitting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await emitting
    assert kinds(tmp_path) == []


async def test_the_watchdog_can_look_at_any_moment(tmp_path):
    @hook(Door)
    async def passes(api, e, next):
        return await next(e)

    async with engine_in(tmp_path, passes, faulty(raises, Door, catch=skip)) as engine:
        watchdog = engine.api._hooks.watchdog

        def look(frame, event, arg):
            if frame.f_code.co_filename.endswith(("frame.py", "dispatcher.py")):
                watchdog._sample(time.monotonic(), 0, 0)
                return look
            return None

        sys.settrace(look)
        try:
            verdict = await engine.api.emit(Door())
        finally:
            sys.settrace(None)
    assert verdict == Verdict()


async def test_one_long_call_that_keeps_the_watchdog_out_is_charged(tmp_path):
    @hook(Door, budget=0.2)
    async def computes(api, e, next):
        for length in range(18, 40):
            started = time.process_time()
            re.match(r"(a+)+b", "a" * length)
            if time.process_time() - started > 0.4:
                break
        return await next(e)

    assert "spent its budget" in (await emit(tmp_path, Door(), computes)).deny
