"""A mistake in a call raises at once, and says what to do instead."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from math import inf, nan

import pytest

from support.engines import engine_in, one_turn
from treadle import Answer, Sent, SetupError, Stop, ToolResult, TreadleError, Verdict, event, on
from treadle.testing import FakeClock


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda api: api.clock.after(nan, asyncio.sleep, 0), ValueError, "cannot wait for nan"),
        (lambda api: api.clock.after(inf, asyncio.sleep, 0), ValueError, "cannot wait for inf"),
        (lambda api: api.clock.every(0, asyncio.sleep, 0), ValueError, "positive number"),
        (lambda api: api.env.set("PORT", 80), TypeError, "must be text, not int"),
        (lambda api: api.env.set("A=B", "x"), ValueError, "a name has no '='"),
        (lambda api: api.env.set("A", "\0"), ValueError, "no part has a NUL"),
        (lambda api: api.redact(b"key"), TypeError, "redact takes text"),
        (lambda api: api.agent.backend("cluade"), SetupError, "Did you mean 'claude'"),
    ],
)
async def test_the_api_refuses_a_value_that_cannot_work(tmp_path, call, error, message):
    async with engine_in(tmp_path) as engine:
        with pytest.raises(error, match=message):
            call(engine.api)
        await engine.idle()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Verdict(deny=True), TypeError, "Verdict.deny must be text"),
        (lambda: Stop(block=False), TypeError, "Stop.block must be text"),
        (lambda: ToolResult(text=None), TypeError, "ToolResult.text must be text"),
        (lambda: Sent(deny=True), TypeError, "Sent.deny must be text"),
        (lambda: Answer(text=1), TypeError, "Answer.text must be text"),
        (lambda: on(asyncio.sleep), TypeError, "@on needs an event"),
        (lambda: event("door.open")(dataclass(type("Door", (), {}))), SetupError, "frozen=True"),
        (lambda: FakeClock(datetime(2030, 1, 1)), ValueError, "needs a time zone"),
    ],
)
def test_a_bad_value_is_refused_where_it_is_made(make, error, message):
    with pytest.raises(error, match=message):
        make()


async def test_a_queue_has_one_limit_of_at_least_one(tmp_path):
    async with engine_in(tmp_path) as engine, engine.api.queue("busy", 2):
        for name, limit, message in (("new", 0, "at least 1"), ("busy", 3, "in use with the limit 2")):
            with pytest.raises(ValueError, match=message):
                await engine.api.queue(name, limit).__aenter__()


async def test_an_engine_runs_one_session_in_a_folder_that_exists(tmp_path):
    engine = engine_in(tmp_path)
    with pytest.raises(TreadleError, match="has not started"):
        await engine.idle()
    async with engine:
        pass
    with pytest.raises(TreadleError, match="runs one session"):
        await engine.__aenter__()
    with pytest.raises(SetupError, match="gone does not exist"):
        await engine_in(tmp_path, cwd=tmp_path / "gone").__aenter__()
    with pytest.raises(SetupError, match=r"cannot start: .*log\.jsonl"):
        await engine_in(tmp_path, run_dir=tmp_path / "log.jsonl").__aenter__()


async def test_the_fake_clock_does_not_go_back():
    with pytest.raises(ValueError, match="cannot go back"):
        await FakeClock().advance(-1)


async def test_the_fixture_says_how_it_is_used(treadle):
    with pytest.raises(TreadleError, match="no engine runs"):
        await treadle.run()
    with pytest.raises(TypeError, match="the fixture sets run_dir and model"):
        await treadle.start(model=print)
    await treadle.start()
    with pytest.raises(TypeError, match="Pass a prompt as prompt="):
        await treadle.run("Fix it.")
    with pytest.raises(TypeError, match="not both"):
        await treadle.run(print, model="large")
    with pytest.raises(ValueError, match="not a failure"):
        treadle.expect_error("hook.eror")


async def test_a_script_that_yields_no_move_ends_the_turn_and_names_the_moves(tmp_path):
    def script(prompt):
        yield "Done."

    done = await one_turn(tmp_path, model=script)
    assert (done.outcome, "yielded 'Done.': yield Call, Say" in done.reason) == ("error", True)
