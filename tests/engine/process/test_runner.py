import asyncio
import os
import signal
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import anyio
import pytest

from support import need, until
from support.processes import Sleeper
from treadle._errors import ProcessError
from treadle._events.sandbox import Sandbox
from treadle._process import child as child_module
from treadle._process import group, runner, supervised

ENV = {"PATH": os.defpath}
HELD = ["none", "bwrap", "landlock"]


@pytest.fixture(params=["plain", *HELD])
def sandbox(request, tmp_path):
    if request.param == "bwrap":
        need("bwrap")
    return None if request.param == "plain" else Sandbox(kind=request.param, writable=(tmp_path,))


@pytest.fixture
def run(tmp_path, sandbox):
    return partial(runner.run, cwd=tmp_path, env=ENV, sandbox=sandbox)


@pytest.fixture
def start(tmp_path, sandbox):
    return partial(runner.start, cwd=tmp_path, env=ENV, sandbox=sandbox)


@pytest.fixture
def short_grace(monkeypatch):
    for module in (group, supervised):
        monkeypatch.setattr(module, "GRACE", 0.15)


@pytest.fixture
def long_grace(monkeypatch):
    """So that KILL never overtakes a process that a busy machine keeps from tidying up."""
    for module in (group, supervised):
        monkeypatch.setattr(module, "GRACE", 60)


def sh(script):
    return ["sh", "-c", script]


def only(*kinds):
    return pytest.mark.parametrize("sandbox", kinds, indirect=True)


async def test_a_command_gets_its_words_folder_variables_and_input_as_given(run, tmp_path):
    script = (
        'printf "%s|" "$1" "$PWD" "$A" "${HOME-unset}" "${LC_CTYPE-unset}"; cat; printf "\\377" >&2; exit 3'
    )
    done = await run([*sh(script), "sh", "$(x) é"], env={**ENV, "A": "a\nb"}, stdin="ü")
    assert done.stdout == f"$(x) é|{tmp_path}|a\nb|unset|unset|ü"
    assert (done.exit_code, done.stderr, done.timed_out, done.dropped) == (3, "\ufffd", False, 0)


@only("plain", "none")
def test_it_works_under_plain_asyncio_with_input_left_unread(run):
    waited = asyncio.wait_for(run(sh(f"exec 3<&0; {Sleeper()} <&3 & exit 3"), stdin="x" * 1_000_000), 60)
    assert asyncio.run(waited).exit_code == 3


async def test_a_signal_is_a_negative_code_and_127_is_the_commands_own(run):
    assert (await run(sh("kill -PIPE $$"))).exit_code == -signal.SIGPIPE
    assert (await run(sh("exit 127"))).exit_code == 127


async def test_a_command_inherits_no_descriptor_but_its_three(run):
    assert (await run(sh("ls /proc/$$/fd; true"))).stdout.split() == ["0", "1", "2"]


async def test_what_cannot_start_is_an_error_that_names_the_cause(run, tmp_path):
    (tmp_path / "text").touch()
    for argv, options, cause in [
        (["no-such-program"], {}, "No such file or directory: no-such-program"),
        (["./text"], {}, "Permission denied: ./text"),
        (["true"], {"cwd": tmp_path / "gone"}, f"No such file or directory: {tmp_path}/gone"),
        (["echo", "a\0b"], {}, "null byte"),
        (["echo", "x" * 500_000], {}, "Argument list too long"),
        ([], {}, "empty command"),
    ]:
        with pytest.raises(ProcessError, match=cause):
            await run(argv, **options)


async def test_a_program_is_looked_for_on_the_commands_own_path(run, tmp_path):
    for folder, mode in [("unfit", 0o644), ("first", 0o755), ("second", 0o755)]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "tool").write_text(f"#!/bin/sh\necho {folder}\n")
        (tmp_path / folder / "tool").chmod(mode)
    assert (await run(["tool"], env={"PATH": "gone:unfit:first:second"})).stdout == "first\n"
    assert (await run(["second/tool"], env={"PATH": "first"})).stdout == "second\n"
    with pytest.raises(ProcessError, match="Permission denied: tool"):
        await run(["tool"], env={"PATH": "gone:unfit:gone"})


async def test_a_child_that_holds_the_pipe_neither_delays_the_result_nor_outlives_it(run):
    sleeper = Sleeper()
    done = await run(sh(f"{sleeper} & echo ready"), timeout=60)
    assert (done.stdout, done.exit_code, done.timed_out, sleeper.count()) == ("ready\n", 0, False, 0)


@only("plain", "none")
async def test_stdin_is_closed_although_the_engines_own_is_an_open_pipe(run):
    saved, (read, write) = os.dup(0), os.pipe()
    os.dup2(read, 0)
    try:
        assert (await run(["cat"], timeout=60)).exit_code == 0
    finally:
        os.dup2(saved, 0)
        for fd in (saved, read, write):
            os.close(fd)


@only("plain", "none")
async def test_large_input_arrives_whole(run):
    text = "é" * 400_000
    assert (await run(["cat"], stdin=text)).stdout == text


@only("plain")
async def test_a_flood_leaves_a_head_a_tail_and_a_count_in_flat_memory(run):
    script = "yes e | head -c 1000000 >&2; printf FIRST; yes | head -c 50000000; printf LAST; exit 3"
    tracemalloc.start()
    try:
        done = await run(sh(script))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (done.exit_code, done.stdout[:5], done.stdout[-4:], len(done.stderr)) == (
        3,
        "FIRST",
        "LAST",
        10**6,
    )
    assert done.dropped == 50_000_009 - 2 * runner.KEPT
    assert f"{done.dropped} bytes dropped" in done.stdout
    assert peak < 15_000_000


@only("plain", "none")
async def test_a_timeout_is_never_a_success_even_if_the_command_exits_tidily(run):
    timeout = 0.1
    script = f"trap 'echo tidied; exit 0' TERM; {Sleeper()} & wait"
    while not (done := await run(sh(script), timeout=timeout)).stdout and timeout < 20:
        timeout *= 4  # on a busy machine, TERM came before the trap was set
    assert (done.stdout, done.timed_out, done.exit_code) == ("tidied\n", True, -signal.SIGTERM)


async def test_git_gets_term_first_and_leaves_no_lock(run, tmp_path, long_grace):
    sleeper = Sleeper()
    script = (
        "git init -q && echo a > f && git add f && "
        f"git -c user.name=t -c user.email=t@example.invalid -c 'core.editor={sleeper};:' commit -a"
    )
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run, sh(script))
        await until(sleeper.count)
        assert (tmp_path / ".git/index.lock").exists()
        tasks.cancel_scope.cancel()
    assert not (tmp_path / ".git/index.lock").exists()


@pytest.mark.parametrize("how", ["scope", "task"])
async def test_a_grandchild_that_ignores_term_is_gone_however_often_we_cancel(run, how, short_grace):
    sleeper, scope = Sleeper(), anyio.CancelScope()

    async def work():
        with scope:
            await run(sh(f"(trap '' TERM; {sleeper}; true) & {sleeper}"))

    task = asyncio.create_task(work())
    await until(lambda: sleeper.count() == 2)
    while not task.done():
        (scope if how == "scope" else task).cancel()
        await asyncio.sleep(0.005)
    assert sleeper.count() == 0
    assert task.cancelled() == (how == "task")


@only("plain")
async def test_a_cancellation_that_comes_while_a_tree_is_ended_is_raised_after_it(run, tmp_path, long_grace):
    lingers = "trap 'touch ending' TERM; touch ready; until [ -e go ]; do sleep 0.02; done"
    task = asyncio.create_task(run(sh(f"({lingers}) & until [ -e ready ]; do sleep 0.02; done")))
    await until((tmp_path / "ending").exists)
    task.cancel()
    (tmp_path / "go").touch()
    await asyncio.wait([task])
    assert task.cancelled()


@only("plain", "bwrap")
async def test_cancelling_at_any_step_leaves_no_process_and_no_descriptor(run):
    sleeper = Sleeper()
    await run(["true"])
    before = set(Path("/proc/self/fd").iterdir())
    for step in range(8):
        task = asyncio.create_task(run(str(sleeper).split()))
        for _ in range(step):
            await asyncio.sleep(0.002 * step)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert sleeper.count() == 0
    assert set(Path("/proc/self/fd").iterdir()) <= before


@only("plain")
async def test_a_sender_that_never_has_to_wait_lets_other_tasks_run(start):
    other_has_run = anyio.Event()

    async def other():
        other_has_run.set()

    async with start(["cat"]) as child, anyio.create_task_group() as tasks:
        tasks.start_soon(other)
        for _ in range(100):
            await child.stdin.send(b"x")
        assert other_has_run.is_set()


@only("plain", "bwrap")
async def test_a_started_process_talks_both_ways_and_its_stderr_never_blocks_it(start):
    message = "é".encode() * 2_500_000
    async with start(sh("yes | head -c 1000000 >&2; echo END >&2; cat; exit 4")) as child:

        async def talk():
            await child.stdin.send(message)
            await child.stdin.aclose()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(talk)
            heard = b"".join([chunk async for chunk in child.stdout])
        assert heard == message
        assert await child.wait() == child.returncode == 4
        assert child.stderr_tail().endswith("y\nEND\n")
        assert len(child.stderr_tail()) < 10_000


@only(*HELD)
async def test_killing_a_started_process_ends_its_streams_though_a_descendant_holds_them(start):
    sleeper = Sleeper()
    async with start(sh(f"exec 3<&0; echo last words; setsid {sleeper} <&3 & wait")) as child:
        await until(sleeper.count)
        os.kill(child.pid, signal.SIGKILL)
        assert b"".join([chunk async for chunk in child.stdout]) == b"last words\n"
        assert await child.wait() == -signal.SIGKILL
        with pytest.raises(anyio.BrokenResourceError):
            await child.stdin.send(b"x" * 1_000_000)
    await until(lambda: not sleeper.count())


@only(*HELD)
async def test_descendants_live_and_write_until_the_context_ends(start, tmp_path):
    sleeper, output = Sleeper(), tmp_path / "output"
    later = f"until [ -e go ]; do sleep 0.02; done; echo late; exec env -i setsid {sleeper}"
    async with start(sh(f"cat; echo out; echo err > /dev/stderr; ({later}) &"), output=output) as child:
        assert await child.wait() == 0
        assert output.read_text() == "out\nerr\n"
        (tmp_path / "go").touch()
        await until(lambda: sleeper.count() and output.read_text().endswith("late\n"))
    assert sleeper.count() == 0


@only("none", "bwrap")
async def test_wait_all_returns_once_the_last_descendant_has_ended(start, tmp_path):
    async with start(sh("setsid sh -c 'until [ -e go ]; do sleep 0.02; done; touch last' &")) as child:
        waiting = asyncio.create_task(child.wait_all())
        await child.wait()
        (tmp_path / "go").touch()
        await waiting
        assert (tmp_path / "last").exists()


@only("plain")
async def test_the_output_file_is_never_reached_through_a_link(start, tmp_path):
    (tmp_path / "output").symlink_to(tmp_path / "precious")
    with pytest.raises(ProcessError, match="symbolic links"):
        async with start(["echo"], output=tmp_path / "output"):
            pass
    assert not (tmp_path / "precious").exists()


@only("bwrap", "landlock")
async def test_a_sandboxed_command_cannot_shake_off_its_supervisor(run):
    sleeper = Sleeper()
    done = await run(sh(f"setsid {sleeper} & kill -9 $PPID; echo on"))
    assert (done.stdout, done.exit_code, sleeper.count()) == ("on\n", 0, 0)


@only("none")
async def test_a_start_that_hangs_is_an_error(run, monkeypatch):
    monkeypatch.setattr(child_module, "START_TIMEOUT", 0)
    with pytest.raises(ProcessError, match="had not started"):
        await run(["true"])


async def test_with_no_sandbox_the_process_group_still_goes_on_sigkill_of_the_caller(tmp_path):
    sleeper = Sleeper()
    argv = sh(f"trap '' TERM HUP IO; ({sleeper} &); {sleeper}")
    program = f"""
import asyncio
from treadle._process.runner import run
asyncio.run(run({argv!r}, cwd=".", env={ENV!r}))
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as caller:
        try:
            await until(lambda: sleeper.count() == 2)
        finally:
            caller.kill()
    await until(lambda: not sleeper.count())
