import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import confinement, need
from support.processes import as_user
from treadle._errors import ProcessError
from treadle._events.sandbox import ContainerSpec, Sandbox
from treadle._process.availability import sandbox_problem
from treadle._process.runner import run, start
from treadle._process.sandboxes import bwrap, landlock

ENV = {"PATH": os.defpath}

HONEST = set(list(confinement.ATTEMPTS)[:7])
BEYOND_LANDLOCK = {
    "change a mode outside",
    "list a hidden folder",
    "read a secret in the slot",
    "move a secret in the slot into view",
}


@pytest.fixture(scope="module")
def public():
    """A folder that any user can read, with a copy of what the runner imports."""
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        top.chmod(0o755)
        for name in ("treadle", "anyio"):
            shutil.copytree(Path(find_spec(name).origin).parent, top / name)
        for file in (find_spec("typing_extensions").origin, confinement.__file__):
            shutil.copy(file, top)
        yield top


def what_works(kind, user, public):
    folder = Path(tempfile.mkdtemp(dir=public))
    python, identity = as_user(user, folder)
    argv = [python, public / "confinement.py", kind, folder]
    done = subprocess.run(argv, cwd=folder, env=ENV, capture_output=True, text=True, **identity)
    print(done.stderr)
    assert done.returncode == 0
    return set(json.loads(done.stdout)), folder


@pytest.mark.parametrize("user", ["root", "ordinary"])
@pytest.mark.parametrize("kind", ["bwrap", "landlock"])
def test_honest_work_goes_through_and_escapes_do_not(kind, user, public):
    expected = set(HONEST)
    if kind == "bwrap":
        need("bwrap")
    else:
        expected |= BEYOND_LANDLOCK
        if landlock.version() < landlock.CONNECT_SINCE:
            expected.add("connect to a socket outside")
    worked, folder = what_works(kind, user, public)
    assert worked == expected
    assert sorted(path.name for path in (folder / "main").iterdir()) == ["file", "socket", "spare"]
    assert (folder / "main/file").read_text() == "plain\n"
    assert not (folder / "slot/absent").exists()


def test_each_of_those_escapes_works_without_a_sandbox(public):
    worked, _ = what_works("none", "ordinary", public)
    assert set(confinement.ATTEMPTS) - worked == {"keep a capability"}


@pytest.mark.parametrize("kind", ["none", "bwrap", "landlock"])
async def test_variables_are_hidden_let_in_and_set(kind, tmp_path):
    ours = {"CACHE": "ours", "GOOD_TOKEN": "ours"}
    sandbox = Sandbox(kind=kind, hidden_env=("*_TOKEN",), pass_env=("GOOD_TOKEN",), env=ours)
    env = {**ENV, "BAD_TOKEN": "1", "npm_token": "2", "GOOD_TOKEN": "3", "CACHE": "theirs"}
    done = await run(["env"], cwd=tmp_path, env=env, sandbox=sandbox)
    assert sorted(done.stdout.split()) == ["CACHE=ours", "GOOD_TOKEN=3", f"PATH={os.defpath}"]


async def test_under_landlock_a_secret_that_appears_later_is_hidden_too(tmp_path):
    sandbox = Sandbox(kind="landlock", hidden=(tmp_path / "later",))
    argv = ["sh", "-c", "read _; cat later"]
    async with start(argv, cwd=tmp_path, env=ENV, sandbox=sandbox) as child:
        (tmp_path / "later").write_text("hush")
        await child.stdin.aclose()
        assert await child.wait() == 1
        assert "Permission denied" in child.stderr_tail()


async def test_a_socket_that_goes_away_during_the_start_does_not_fail_it(tmp_path, monkeypatch):
    wrapper = bwrap.wrapper

    def then_unlink(sandbox):
        argv = wrapper(sandbox)
        (tmp_path / "s").unlink(missing_ok=True)
        return argv

    monkeypatch.setattr(bwrap, "wrapper", then_unlink)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "s"))
        done = await run(["echo", "ran"], cwd=tmp_path, env=ENV, sandbox=Sandbox(kind="bwrap"))
    assert (done.exit_code, done.stdout, done.stderr) == (0, "ran\n", "")


async def test_a_bwrap_that_cannot_start_is_an_error_and_not_the_commands_exit_code(tmp_path):
    need("bwrap")
    program = """
import asyncio, pathlib
from treadle._process.availability import sandbox_problem
print(asyncio.run(sandbox_problem("bwrap")))
"""
    inside_landlock = Sandbox(kind="landlock", writable=(tmp_path,))
    env = {**ENV, "TMPDIR": str(tmp_path)}
    done = await run([sys.executable, "-c", program], cwd=tmp_path, env=env, sandbox=inside_landlock)
    assert done.stdout.startswith("bwrap: "), done


async def test_a_sandbox_that_is_missing_or_unknown_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert await sandbox_problem("bwrap") == "bubblewrap (bwrap) is not installed"
    assert "Did you mean 'bwrap'" in await sandbox_problem("bwarp")
    with pytest.raises(ValueError, match="Did you mean 'landlock'"):
        Sandbox(kind="landlok")
    with pytest.raises(ProcessError, match="names no container"):
        await run(["true"], cwd=tmp_path, env=ENV, sandbox=Sandbox(kind="container"))


def test_paths_map_into_a_container_and_back_by_whole_components(tmp_path):
    mounts = {tmp_path / "work": "/w", tmp_path / "work/deep": "/deep"}
    sandbox = Sandbox(writable=(tmp_path / "temp",), container=ContainerSpec(name="c", mounts=mounts))
    for host, inside in [
        ("work/a", "/w/a"),
        ("work/deep/b", "/deep/b"),
        ("temp/c", f"/tmp/treadle{tmp_path}/temp/c"),
    ]:
        assert sandbox.inside(tmp_path / host) == Path(inside)
        assert sandbox.outside(Path(inside)) == tmp_path / host
    assert sandbox.inside(tmp_path / "workshop") is None
    assert sandbox.outside(Path("/w/../etc/passwd")) is None
    assert not Sandbox(container=ContainerSpec(name="other")).within(sandbox)
