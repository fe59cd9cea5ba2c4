import asyncio
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from support import until
from support.processes import Sleeper, podman, running_container
from treadle._errors import ProcessError
from treadle._events.sandbox import ContainerSpec, Sandbox
from treadle._process import supervised
from treadle._process.runner import run, start


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module")
def sandbox(work):
    with running_container(f"{work}:/inside") as name:
        yield Sandbox(container=ContainerSpec(name=name, runtime="podman", mounts={work: Path("/inside")}))


def command_lines():
    return subprocess.run(["sh", "-c", "cat /proc/[0-9]*/cmdline"], capture_output=True).stdout


async def test_a_command_streams_inside_with_only_the_variables_meant_for_it(
    sandbox, work, tmp_path, monkeypatch
):
    secret = os.urandom(8).hex()
    monkeypatch.setenv("NAMED_TOKEN", secret)
    monkeypatch.setenv("THE_HOSTS", "x")
    spec = replace(sandbox.container, env=("NAMED_TOKEN",))
    sandbox = replace(sandbox, container=spec, writable=(tmp_path,), hidden_env=("OTHER_*",))
    env = {
        **os.environ,
        "OTHER_TOKEN": "x",
        "SET": "a b",
        "TMPDIR": str(tmp_path),
        "HOME": str(work / "home"),
    }
    script = 'echo "$PWD|$NAMED_TOKEN|$THE_HOSTS$OTHER_TOKEN|$SET|$HOME|$(cd "$TMPDIR" && pwd)"; cat; exit 3'
    async with start(["sh", "-c", script], cwd=work, env=env, sandbox=sandbox) as child:
        said = (await child.stdout.receive()).decode()
        assert said == f"/inside|{secret}||a b|/inside/home|/tmp/treadle{tmp_path}\n"
        assert b"-e\0NAMED_TOKEN\0" in command_lines()
        assert secret.encode() not in command_lines()
        await child.stdin.send(b"more")
        assert await child.stdout.receive() == b"more"
        await child.stdin.aclose()
        assert await child.wait() == 3
        await child.wait_all()


async def test_a_timeout_ends_its_own_tree_inside_and_no_other(sandbox, work, monkeypatch):
    monkeypatch.setattr(supervised, "GRACE", 0.2)
    ours, other, output = Sleeper(), Sleeper(), work / "output"
    options = {"cwd": work, "env": os.environ, "sandbox": sandbox}
    async with start(["sh", "-c", f"echo a; echo b >&2; {other} &"], output=output, **options) as child:
        done = await run(
            ["sh", "-c", f"trap '' TERM; (env -i setsid {ours} &); {ours}"], timeout=0.3, **options
        )
        assert (done.timed_out, ours.count()) == (True, 0)
        assert (await child.wait(), output.read_text(), other.count()) == (0, "a\nb\n", 1)
    assert other.count() == 0


async def test_what_cannot_start_inside_is_an_error_that_names_the_cause(sandbox, work, tmp_path):
    missing = Sandbox(container=replace(sandbox.container, name="treadle-test-missing"))
    for argv, cwd, box, cause in [
        (["nope"], work, sandbox, "there is no program nope"),
        (["true"], work / "gone", sandbox, "there is no folder /inside/gone"),
        (["true"], tmp_path, sandbox, "under none of the mounts"),
        (["true"], work, missing, "'treadle-test-missing'.*no such container"),
    ]:
        with pytest.raises(ProcessError, match=cause):
            await run(argv, cwd=cwd, env=os.environ, sandbox=box)


async def test_a_container_that_stops_is_an_error_and_not_the_commands_exit_code(work):
    sleeper = Sleeper()
    with running_container(f"{work}:/inside") as name:
        sandbox = Sandbox(container=ContainerSpec(name=name, runtime="podman", mounts={work: "/inside"}))
        task = asyncio.create_task(run(str(sleeper).split(), cwd=work, env=os.environ, sandbox=sandbox))
        await until(sleeper.count)
        podman("stop", "--time", "0", name)
        with pytest.raises(ProcessError, match="went away while 'sleep' ran"):
            await task
        with pytest.raises(ProcessError, match=f"{name}.*running"):
            await run(["true"], cwd=work, env=os.environ, sandbox=sandbox)


async def test_a_missing_runtime_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    spec = ContainerSpec(name="box", runtime="podman", mounts={tmp_path: Path("/inside")})
    with pytest.raises(ProcessError, match="podman is not installed"):
        await run(["true"], cwd=tmp_path, env={}, sandbox=Sandbox(container=spec))
