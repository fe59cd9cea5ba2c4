"""The `treadle` fixture: used here directly, and in projects that have no configuration."""

import os
import re
import subprocess
import sys

import pytest

from treadle import TreadleError, Usage, on
from treadle.testing import FakeClock, Say

SUITE = """
import asyncio
import sys

import pytest

LOADED = sorted({"treadle._engine", "treadle.testing.harness", "orjson", "rich"} & sys.modules.keys())

from treadle import on, tool
from treadle.testing import Call, FakeClock


class Broken:
    @on("tool.call")
    async def divide(self, api, e, next):
        return 1 / 0


class BrokenAtTheEnd:
    @on("session.end")
    async def leave(self, api, e, next):
        raise RuntimeError("too late")


class BrokenTool:
    @tool
    async def crash(self, api, agent):
        raise RuntimeError("in a tool")


def touch(prompt):
    yield Call("Bash", command="touch made")


async def crash():
    raise RuntimeError("in a timer")


def test_passes_the_plugin_is_cheap_to_load():
    assert LOADED == []


class TestInAClass:
    @pytest.mark.parametrize("name", ["made"])
    async def test_passes_plainly(self, treadle, name):
        await treadle.start()
        assert (await treadle.run(touch)).outcome == "done"
        assert (treadle.cwd / name).exists()


async def test_passes_with_an_expected_error(treadle):
    treadle.expect_error("hook.error", source="broken")
    await treadle.start(Broken())
    await treadle.run(touch)


async def test_fails_by_a_hook(treadle):
    await treadle.start(Broken())
    await treadle.run(touch)


async def test_fails_by_another_hook_than_expected(treadle):
    treadle.expect_error("hook.error", source="broken")
    await treadle.start(Broken(), BrokenAtTheEnd())
    await treadle.run(touch)


async def test_fails_by_a_timer(treadle):
    await treadle.start(clock=(clock := FakeClock()))
    treadle.api.clock.after(60, crash)
    await clock.advance(60)


async def test_fails_by_a_tool(treadle):
    await treadle.start(BrokenTool())
    await treadle.run(lambda prompt: (move for move in [Call("crash")]))


async def test_fails_for_want_of_an_error(treadle):
    treadle.expect_error("timer.error")
    await treadle.start()


async def test_fails_by_a_script_that_nobody_waits_for(treadle):
    def script(prompt):
        assert (yield Call("Bash", command="echo hi")) == "ho"

    engine = await treadle.start(script=script)
    await treadle.api.agent.spawn("Work.")
    await engine.idle()


async def test_fails_and_names_the_cause(treadle):
    await treadle.start(Broken())
    await treadle.run(touch)
    assert (treadle.cwd / "made").exists()


async def test_fails_as_ever_without_the_fixture():
    pass


def test_errs_if_not_async(treadle):
    pass
"""

BESIDE = """
import asyncio

import pytest

from treadle import on

pytestmark = pytest.mark.PLUGIN


class Broken:
    @on("session.end")
    async def leave(self, api, e, next):
        raise RuntimeError


@FIXTURE
async def loop(treadle):
    await treadle.start(Broken())
    return asyncio.get_running_loop()


async def test_passes_without_the_fixture():
    await asyncio.sleep(0)


async def test_passes_on_the_other_plugins_loop(treadle, loop):
    treadle.expect_error("hook.error")
    assert asyncio.get_running_loop() is loop
    assert (await treadle.run()).outcome == "done"


async def test_fails_by_a_hook(treadle, loop):
    pass
"""


def run_pytest(folder, suite, *flags):
    """The output, once each test has ended as its name says."""
    (folder / "test_it.py").write_text(suite)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-p", "treadle", f"--basetemp={folder / 'temp'}", *flags],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    ended = re.findall(r"^test_it.py::\S*test_([a-z]+)_\S* ([A-Z]+)", done.stdout, re.MULTILINE)
    promised = {"passes": "PASSED", "fails": "FAILED", "errs": "ERROR"}
    assert ended, done.stdout + done.stderr
    assert [promised[name] for name, _ in ended] == [outcome for _, outcome in ended], done.stdout
    return done.stdout


def test_with_no_configuration_tests_run_and_hidden_failures_fail_them(tmp_path):
    out = run_pytest(tmp_path, SUITE)
    assert "8 failed, 3 passed, 1 error" in out
    for expected in (
        "return 1 / 0",
        "unexpected hook.error with source='broken-at-the-end'",
        "RuntimeError: in a timer",
        "RuntimeError: in a tool",
        "expected a failure with check='timer.error', and there was none",
        "assert 'hi' == 'ho'",
        "Before that: unexpected hook.error with source='broken'",
        "async def functions are not natively supported",
        "needs an async test",
        "Captured treadle log",
    ):
        assert expected in out


@pytest.mark.parametrize(
    ("plugin", "fixtures", "flags"),
    [
        ("anyio", "pytest", []),
        ("asyncio", "pytest_asyncio", ["-oasyncio_default_fixture_loop_scope=function"]),
    ],
)
def test_it_works_beside_another_async_plugin(tmp_path, plugin, fixtures, flags):
    suite = f"import {fixtures}\n" + BESIDE.replace("PLUGIN", plugin).replace(
        "FIXTURE", f"{fixtures}.fixture"
    )
    assert "1 failed, 2 passed" in run_pytest(tmp_path, suite, "-p", plugin, "-Werror", *flags)


def test_a_flag_moves_the_same_test_to_the_real_cli(tmp_path):
    run_pytest(tmp_path, SUITE, "-k", "plainly", "--treadle-backend", "claude")
    (log,) = tmp_path.glob("temp/treadle0/run/log.jsonl")
    assert '"backend":"claude"' in log.read_text()


async def test_an_hour_of_timers_needs_no_waiting(treadle):
    async def tick():
        treadle.api.observe("tick")

    await treadle.start(clock=(clock := FakeClock()))
    treadle.api.clock.every(60, tick)
    await clock.advance(3600)
    assert [record["at"] for record in treadle.records("tick")][59:] == ["2026-01-01T01:00:00.000Z"]


async def test_a_script_plays_an_agent_that_names_a_real_model(treadle):
    class Spawner:
        @on("session.start")
        async def begin(self, api, e, next):
            await api.agent.spawn("Review.", model="no-such-provider:large")

    def script(prompt):
        yield Say(f"Scripted: {prompt}")

    await treadle.start(Spawner(), script=script)
    assert (await treadle.until("turn.complete"))["answer"] == "Scripted: Review."
    assert (await treadle.run(model="no-such-provider:small")).answer == "Scripted: Work."


async def test_a_script_that_is_none_fails_the_test_and_not_just_the_turn(treadle):
    def wordy(prompt):
        yield "Done."

    await treadle.start()
    for script, cause in ((wordy, "yielded 'Done.'"), (lambda prompt: Say("Done."), "yields its moves")):
        with pytest.raises(TypeError, match=cause):
            await treadle.run(script)


async def test_a_second_session_keeps_the_store_and_the_log(treadle):
    await treadle.start()
    treadle.api.store.set("kept", 1)
    with pytest.raises(TreadleError, match="runs already"):
        await treadle.start()
    await treadle.stop()
    await treadle.start()
    assert treadle.api.store.get("kept") == 1
    assert len(treadle.records("engine.start")) == 2


async def test_records_are_picked_by_name_and_value(treadle):
    await treadle.start()
    treadle.api.observe("seen", path=treadle.cwd, n=1, more=(treadle.cwd, Usage(cost=1)))
    treadle.api.observe("seen", n=2)
    assert [record["n"] for record in treadle.records("seen")] == [1, 2]
    assert [record["n"] for record in treadle.records(path=treadle.cwd)] == [1]
    assert [record["n"] for record in treadle.records(more=(treadle.cwd, Usage(cost=1)))] == [1]
    assert not treadle.records("seen", misspelt=None)
    with pytest.raises(AssertionError, match="no seen record came within 0 s with n=3"):
        await treadle.until("seen", n=3, timeout=0)
