"""The commands, as an operator runs them."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from support import need, until
from support.factory import Shop, wait_for
from treadle import Engine, SetupError, TreadleError
from treadle_plugins import Factory, Gate, SlotGuard

CRASHES = """
from treadle import on

async def crash():
    raise ValueError("boom")

@on("turn.start")
async def start(api, e, next):
    api.session.start_task(crash)
"""


@pytest.mark.parametrize("backend", ["claude", "gemini"])
def test_a_task_goes_from_add_to_merged_on_a_real_cli(shop, backend):
    if backend != "claude":
        need(backend)
    shop.configure(backend=backend)

    assert shop.treadle("task", "add", "touch made").stdout == "t1\n"
    with shop.worker("--until-idle", stdout=subprocess.PIPE) as worker:
        worker.stdout.close()  # as `head` does
        assert worker.wait() == 0, shop.output

    assert "Tasks land on the branch main." in shop.output
    (task,) = json.loads(shop.treadle("status", "--json").stdout)
    assert task.keys() >= {"id", "state", "reason", "attempts", "ref", "commit", "cost"}
    assert (task["state"], task["commit"]) == ("merged", shop.git("rev-parse", "main"))
    assert (shop.repo / "made").exists()
    assert [r["backend"] for r in shop.records("agent.spawn")] == [backend]
    assert shop.git("status", "--porcelain") == ""


def test_bad_input_is_one_line_and_exit_code_2(shop):
    (shop.repo / "sub").mkdir()
    for done, cause in (
        (shop.treadle("factory"), "gate: commands must list"),
        (shop.treadle("task", "add", "x", "--after", "nobody"), "no task has the id 'nobody'"),
        (shop.treadle("task", "add", "x", cwd=shop.repo / "sub"), f"such as {shop.repo}"),
    ):
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert cause in done.stderr


def test_help_loads_nothing_heavy():
    code = "import sys; from treadle_plugins.factory.cli import commands, task; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"anyio", "dbos", "sqlalchemy", "rich"} & set(loaded)


async def test_with_no_sandbox_the_loop_starts_only_if_that_was_asked_for(shop, monkeypatch):
    async def problem(kind):
        return "not on this machine"

    monkeypatch.setattr("treadle_plugins.slot_guard.policy.sandbox_problem", problem)
    with pytest.raises(SetupError, match='sandbox = "none"'):
        await shop.drain()
    assert await shop.drain(guard=SlotGuard(sandbox="none")) == {}


async def test_the_loop_runs_only_under_the_guard_and_the_gate(shop):
    with pytest.raises(TreadleError, match="runs inside an engine"):
        await Factory().run()
    for missing, other in (("slot-guard", Gate(commands=["true"])), ("gate", SlotGuard())):
        factory = Factory(slots_dir=shop.slots)
        async with Engine([other, factory], run_dir=shop.state, cwd=shop.repo, env=shop.env):
            with pytest.raises(SetupError, match=f"needs the plugin {missing}"):
                await factory.run(until_idle=True)


async def test_one_process_can_run_loops_on_two_queues_in_sqlite(shop):
    other = Shop(shop.root / "other")
    shop.add(first="touch first")
    other.add(second="touch second")
    async with shop.running():
        await until(shop.landed)
        await other.drain()
    assert (shop.landed(), other.landed()) == (["first"], ["second"])


def test_a_crash_of_the_session_is_no_success(shop):
    shop.configure()
    shop.write({"crashes.py": CRASHES})
    with (shop.repo / "treadle.toml").open("a") as config:
        config.write('[plugins."./crashes.py"]\n')
    shop.add(first="true # hang")
    done = shop.treadle("factory")
    assert done.returncode and "stopped with an error" in done.stderr, done.stderr


async def test_on_a_terminal_the_first_ctrl_c_winds_down_and_the_second_stops(shop):
    shop.configure()
    shop.add(
        quick=f"{wait_for(shop.root / 'go')}; touch quick", endless="touch kept # hang", unstarted="true"
    )
    screen, (ours, theirs) = bytearray(), pty.openpty()
    shop.env |= {"TERM": "xterm", "COLUMNS": "120"}

    def read():
        with suppress(OSError):
            while data := os.read(ours, 1 << 16):
                screen.extend(data)

    reader = threading.Thread(target=read)
    with shop.worker(stdout=theirs, stderr=theirs) as worker:
        os.close(theirs)
        reader.start()
        await until(lambda: b"slots: 2 of 2 | gates: 1 pass" in screen and shop.records("tool.result"))

        second = shop.treadle("factory")
        assert (second.returncode, "already running" in second.stderr) == (2, True)

        worker.send_signal(signal.SIGINT)
        await until(lambda: b"Winding down" in screen)
        (shop.root / "go").touch()
        await until(lambda: shop.states()["quick"] == "merged")
        worker.send_signal(signal.SIGINT)
        assert worker.wait(60) == 0
    reader.join()
    os.close(ours)

    tasks = shop.tasks()
    assert [(task["state"], task["attempts"]) for task in tasks.values()][1:] == [("queued", 0)] * 2
    assert "kept" in shop.files(tasks["endless"]["ref"])
    assert not shop.prompts("unstarted")
    assert b"Traceback" not in screen
    assert not shop.leftovers()
