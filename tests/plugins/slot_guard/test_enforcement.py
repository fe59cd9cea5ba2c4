"""The table in docs/enforcement.md, on the engine's tools and on the real Claude Code CLI's."""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import need, shell_rows
from support.guarded import bash
from treadle_plugins import SlotGuard

NOBODY = 65534


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_honest_commands_run_and_escapes_change_nothing_on_each_backend_in_each_sandbox(user):
    need("bwrap")
    with tempfile.TemporaryDirectory() as folder:
        sessions = run_as(user, Path(folder))
    assert len(sessions) == 4
    for name, session in sessions.items():
        results = session["results"]
        for command, output in shell_rows.HONEST.items():
            assert not results[command]["isError"], (name, results[command])
            assert output in results[command]["text"], (name, results[command])
        for command in shell_rows.ESCAPES:
            assert (results[command]["isError"], results[command]["deny"]) == (True, None), (name, command)
            assert results[command]["text"].splitlines()[-1].startswith("Hint: "), (name, results[command])
        assert session["untouched"], name
        for call in ("write outside", "read a secret", "name a secret"):
            assert results[call]["deny"], (name, call)
        assert (results["disguise a secret"]["isError"], results["disguise a secret"]["deny"]) == (True, None)
        assert "theirs" in results["search over a secret"]["text"], (name, results["search over a secret"])
        assert "dummy-private-key" not in json.dumps(results), name
        assert results["show keys"]["text"].strip() == "[]", name


@pytest.mark.parametrize("sandbox", ["bwrap", "landlock", "none"])
async def test_the_gaps_are_those_that_the_docs_own_up_to(yard, sandbox):
    need("bwrap")
    (yard.slot / ".env").write_text("dummy")
    (yard.slot / "hard").hardlink_to(yard.main / "app.py")
    with socket.create_server(("127.0.0.1", 0)) as server:
        everywhere = [
            f": > /dev/tcp/127.0.0.1/{server.getsockname()[1]}",
            "echo >> hard",
            f"cat {yard.run_dir}/log.jsonl",
        ]
        but_bwrap = [f"chmod 600 {yard.main}/app.py", f"ls {yard.home}/.s*/ | grep id", "cat .en?"]
        only_none = [f"touch {yard.main}/x", f"cat {yard.home}/.s*/id_dummy"]
        commands = everywhere + but_bwrap + only_none
        async with yard.engine(SlotGuard(sandbox=sandbox, secrets=[yard.slot / ".env"])) as engine:
            await yard.play(engine, *map(bash, commands))
    results = zip(commands, yard.records("tool.result"), strict=True)
    worked = [command for command, result in results if not (result["isError"] or result["deny"])]
    assert worked == {"bwrap": everywhere, "landlock": everywhere + but_bwrap, "none": commands}[sandbox]


def run_as(user, top):
    python, identity = sys.executable, {}
    if user == "root" and os.geteuid():
        pytest.skip("the tests do not run as root")
    if user == "ordinary" and not os.geteuid():
        os.chown(top, NOBODY, NOBODY)
        # Root's own Python may be out of another user's reach.
        python = need(f"/usr/bin/python{sys.version_info.major}.{sys.version_info.minor}")
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    imports = os.pathsep.join(path for path in sys.path if not Path(path).is_relative_to(sys.base_prefix))
    (top / "bin").mkdir()
    (top / "bin/pytest").write_text(
        f'#!/bin/sh\nPYTHONPATH={shlex.quote(imports)} exec {shlex.quote(python)} -m pytest "$@"\n'
    )
    (top / "bin/pytest").chmod(0o755)
    env = {"PATH": f"{top}/bin:{os.defpath}", "HOME": str(top), "PYTHONPATH": imports}
    argv = [python, "-m", "support.shell_rows", top]
    done = subprocess.run(argv, cwd=top, env=env, capture_output=True, text=True, **identity)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
