import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from support import records, until
from support.command import TREADLE, environment, treadle

AGENT = """
from treadle.testing import Call, Say

def work(prompt):
    yield Call("Write", file_path="done.txt", content=prompt)
    yield Call("Write", file_path="../escape.txt", content=prompt)
    yield Say("Finished \\x1b[2J[bold]here.")

def slow(prompt):
    yield Call("Bash", command="echo $$ > pid; exec sleep 600")

def asks(prompt):
    answer = yield Call("ask_user", question="Which colour?")
    yield Call("Write", file_path="answer.txt", content=answer)
"""
ENDS = """
from treadle import on

@on("session.end")
async def note(api, e, next):
    api.observe("goodbye", reason=e.reason)
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "ends.py").write_text(ENDS)
    (tmp_path / "slot").mkdir()
    return tmp_path


@pytest.mark.parametrize(("gate", "code"), [("test -f done.txt", 0), ("false", 1)])
def test_a_run_is_guarded_gated_and_traced(folder, gate, code):
    (folder / "treadle.toml").write_text(
        f'model = "script:agent.py:work"\n[plugins.gate]\ncommands = ["{gate}"]'
    )
    done = treadle(folder, "run", "hello", "--slot", "slot", "-p", "gate")
    assert done.returncode == code, done.stderr
    assert (folder / "slot/done.txt").read_text() == "hello" and not (folder / "escape.txt").exists()
    assert "done.txt" in done.stdout and "[bold]here" in done.stdout and "\x1b[2J" not in done.stdout
    assert (folder / ".treadle/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["hello"], "needs a model"),
        (["hello", "-p", "gat"], "Did you mean 'gate'"),
        (["hello", "--slot", "nowhere", "--model", "script:agent.py:work"], "nowhere"),
        (["-p", "ends.py", "--run-dir", "agent.py"], "agent.py"),
        ([" "], "the prompt is empty"),
        ([], "nothing to run"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(folder, args, message):
    done = treadle(folder, "run", *args)
    assert done.returncode == 2
    assert message in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("line", ['await api.agent.spawn("no model")', 'api.session.end("error: gave up")'])
def test_a_plugin_that_gets_nothing_done_is_no_success(folder, line):
    (folder / "fails.py").write_text(f'{ENDS}\n@on("session.start")\nasync def go(api, e, next):\n    {line}')
    assert treadle(folder, "run", "-p", "fails.py").returncode == 1


def test_a_session_with_no_agent_needs_no_model(folder):
    assert treadle(folder, "run", "-p", "./ends.py", "--run-dir", "out").returncode == 0
    assert records(folder / "out", "goodbye")[0]["reason"] == "exit"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_ends_the_agents_and_the_session(folder, number):
    argv = [*TREADLE, "run", "go", "--model", "script:agent.py:slow", "-p", "ends.py", "--stay"]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        argv, cwd=folder, env=environment(folder), preexec_fn=hear_sigint, **options
    ) as run:
        pid = await until(lambda: (folder / "pid").exists() and (folder / "pid").read_text().strip())
        run.send_signal(number)
        assert (run.communicate()[1], run.returncode) == (b"", 1)
    assert not Path("/proc", pid).exists()
    checks = [r["check"] for r in records(folder / ".treadle")]
    assert checks[-3:] == ["turn.complete", "goodbye", "engine.end"]
    assert list((folder / "temp").iterdir()) == []


def hear_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background inherits it as ignored


def test_on_a_terminal_the_person_is_asked(folder):
    ours, theirs = pty.openpty()
    try:
        os.write(ours, b"green\n")
        argv = [*TREADLE, "run", "go", "--model", "script:agent.py:asks", "-p", "channel"]
        done = subprocess.run(argv, cwd=folder, env=environment(folder), stdin=theirs, capture_output=True)
    finally:
        os.close(ours)
        os.close(theirs)
    assert done.returncode == 0 and b"Which colour?" in done.stderr
    assert "green" in (folder / "answer.txt").read_text()


SPAWNS = """
from contextlib import suppress
from treadle import SpawnDenied, on

@on("session.start")
async def go(api, e, next):
    await next(e)
    for _ in range(2):
        with suppress(SpawnDenied):
            await api.agent.spawn("work")
"""


def test_when_every_spawn_is_denied_the_denials_are_printed(folder):
    (folder / "spawns.py").write_text(SPAWNS)
    done = treadle(folder, "run", "-p", "spawns.py", "-p", "slot-guard", "--model", "script:agent.py:work")
    reason = records(folder / ".treadle", "agent.spawn")[0]["deny"]
    assert f"no agent ran. A spawn by spawns was denied 2 times: {reason}" in done.stderr


def test_a_plugin_can_be_left_out_of_one_run(folder):
    (folder / "treadle.toml").write_text('[plugins."./ends.py"]\n[plugins.todo]')
    assert treadle(folder, "run", "--without", "ends").returncode == 0
    assert records(folder / ".treadle", "engine.start")[0]["plugins"] == ["todo"]
