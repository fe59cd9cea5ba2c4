import asyncio
import os
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from support import records, until
from support.engines import engine_in, hook, one_turn
from treadle import ProcessError, SetupError, TreadleError
from treadle.testing import FakeClock


async def test_the_environment_is_a_layer_of_one_session(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTER", "process")
    show = ["sh", "-c", 'echo "${OUTER-unset} $MINE $GIVEN"']
    async with engine_in(tmp_path, env={"MINE": "first"}) as one, engine_in(tmp_path) as two:
        one.api.env.unset("OUTER")
        two.api.env.set("MINE", "second")
        assert (await one.api.process.run(show, env={"GIVEN": "x"})).stdout == "unset first x\n"
        assert (await two.api.process.run(show)).stdout == "process second \n"
        assert one.api.env.get("OUTER", "default") == "default"
    assert os.environ["OUTER"] == "process" and "MINE" not in os.environ


async def test_a_command_as_one_text_is_refused_with_the_way_to_write_it(tmp_path):
    async with engine_in(tmp_path) as engine:
        with pytest.raises(TypeError, match=r"\['sh', '-c', 'ls -l'\]"):
            await engine.api.process.run("ls -l")


async def test_each_plugin_has_a_store_that_outlives_the_run(tmp_path):
    def counter(name):
        async def count(api, e, next):
            api.store.set("runs", [*api.store.get("runs", []), name])
            api.store.set("gone", 1)
            api.store.delete("gone")
            with pytest.raises(TypeError):
                api.store.set("runs", {1, 2})
            api.observe("count", runs=api.store.get("runs"), keys=api.store.keys())

        return hook("session.start", name)(count)

    for run in ("one", "two"):
        async with engine_in(
            tmp_path, counter("a"), counter("b"), run_dir=tmp_path / run, state_dir=tmp_path
        ):
            pass
    assert [(r["runs"], r["keys"]) for r in records(tmp_path / "two", "count")] == [
        (["a", "a"], ["runs"]),
        (["b", "b"], ["runs"]),
    ]


async def test_a_store_from_a_newer_release_stops_the_start(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(SetupError, match="format 2, from a newer Treadle"):
        await engine_in(tmp_path).__aenter__()


async def test_a_queue_serves_in_order_within_its_limit(tmp_path):
    order, inside, most = [], set(), []

    async def visit(api, n):
        async with api.queue("q", 2):
            order.append(n)
            inside.add(n)
            most.append(len(inside))
            await asyncio.sleep(0.01)
            inside.remove(n)

    async with engine_in(tmp_path) as engine:
        visits = [asyncio.create_task(visit(engine.api, n)) for n in range(8)]
        await asyncio.sleep(0)
        visits[4].cancel()
        await asyncio.wait(visits)
    assert (order, max(most)) == ([0, 1, 2, 3, 5, 6, 7], 2)


async def test_a_task_does_not_hold_idle_and_is_cancelled_at_the_end(tmp_path):
    steps = []

    async def serve():
        try:
            steps.append("started")
            await asyncio.sleep(600)
        finally:
            steps.append("cancelled")

    async with engine_in(tmp_path) as engine:
        engine.api.session.start_task(serve)
        await until(lambda: steps)
        await engine.idle()
    assert steps == ["started", "cancelled"]


async def test_the_crash_of_a_task_ends_the_session(tmp_path):
    async def crash():
        raise ValueError("boom")

    async with engine_in(tmp_path) as engine:
        engine.api.clock.after(600, crash)
        engine.api.session.start_task(crash)
        await engine.idle()
    assert "crashed: ValueError: boom" in records(tmp_path, "engine.end")[0]["reason"]


async def test_the_end_leaves_no_process_thread_or_temp_folder_even_when_cancelled_twice(tmp_path):
    pid_file, found = tmp_path / "pid", {}

    async def session():
        async with engine_in(tmp_path) as engine:
            found["temp"] = (await engine.api.agent.spawn("hi")).temp_dir
            script = "trap '' TERM; echo $$ > pid; exec sleep 600"
            found["run"] = asyncio.create_task(engine.api.process.run(["sh", "-c", script]))
            await engine.ended()

    running = asyncio.create_task(session())
    await until(lambda: pid_file.exists() and pid_file.read_text())
    for _ in range(2):
        running.cancel()
        await asyncio.sleep(0.05)
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not Path("/proc", pid_file.read_text().strip()).exists()
    assert not found["temp"].parent.exists()
    assert "treadle-watchdog" not in [thread.name for thread in threading.enumerate()]
    assert records(tmp_path, "engine.end")[0]["reason"] == "interrupted"
    with pytest.raises(ProcessError, match="session ended"):
        await found["run"]


async def test_a_cancellation_that_comes_during_the_end_is_raised_after_it(tmp_path):
    @hook("session.end")
    async def cancels(api, e, next):
        running.cancel()
        await asyncio.sleep(0.01)

    running = asyncio.create_task(one_turn(tmp_path, cancels))
    await asyncio.wait([running])
    assert running.cancelled() and records(tmp_path, "engine.end")


async def test_a_server_that_a_plugin_forgets_ends_with_the_session(tmp_path):
    async with engine_in(tmp_path) as engine:
        forgotten = engine.api.process.start(["sleep", "600"])
        child = await forgotten.__aenter__()
    assert not Path("/proc", str(child.pid)).exists()
    await forgotten.__aexit__(None, None, None)


async def test_a_timer_that_awaits_something_cancelled_has_crashed(tmp_path):
    async def stray():
        raise asyncio.CancelledError

    async with engine_in(tmp_path) as engine:
        engine.api.clock.after(0, stray)
        await engine.idle()
    assert records(tmp_path, "timer.error")[0]["error"] == "CancelledError"


async def test_a_stored_conversation_is_listed_until_it_is_forgotten(tmp_path):
    done = await one_turn(tmp_path, slot=tmp_path)
    async with engine_in(tmp_path) as engine:
        assert [(agent.id, agent.slot) for agent in engine.api.agent.stored()] == [(done.agent_id, tmp_path)]
        engine.api.agent.forget(done.agent_id)
        assert not engine.api.agent.stored()


async def test_only_the_conversation_of_a_closed_agent_can_be_forgotten(tmp_path):
    async with engine_in(tmp_path) as engine:
        agent = await engine.api.agent.spawn("Work.")
        for name in (agent.id, "..", ""):
            with pytest.raises(TreadleError):
                engine.api.agent.forget(name)
        assert len(engine.api.agent.stored()) == 1


async def test_a_log_that_is_deleted_under_a_run_starts_anew(tmp_path):
    clock, folder = FakeClock(), tmp_path / ".treadle"
    async with engine_in(tmp_path, run_dir=folder, clock=clock, announce=False) as engine:
        shutil.rmtree(folder)
        await clock.advance(1)
        engine.api.observe("later")
    assert [record["check"] for record in records(folder)] == ["later"]
    assert (folder / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize(("lossless", "text"), [(False, "caf\ufffd"), (True, "caf\udce9")])
async def test_a_byte_that_is_not_utf8_survives_only_in_a_lossless_output(tmp_path, lossless, text):
    async with engine_in(tmp_path) as engine:
        assert (await engine.api.process.run(["printf", r"caf\351"], lossless=lossless)).stdout == text
