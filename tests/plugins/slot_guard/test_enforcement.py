"""Honest commands and escapes, on the engine's tools and on the real Claude Code CLI's."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import need, shell_rows
from support.processes import as_user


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


def within_reach(path, top, identity):
    """`path`, or a copy of it if that user cannot read it, as with a checkout in root's home."""
    if subprocess.run(["test", "-r", path], **identity).returncode:
        return shutil.copytree(path, top / "copies" / path.relative_to("/"), dirs_exist_ok=True)
    return path


def run_as(user, top):
    python, identity = as_user(user, top)
    ours = [p for p in map(Path, sys.path) if p.is_dir() and not p.is_relative_to(sys.base_prefix)]
    imports = os.pathsep.join(str(within_reach(path, top, identity)) for path in ours)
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
