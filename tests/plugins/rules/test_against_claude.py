"""One settings file under Claude Code alone and under the plugins: its hooks' `if`, and its deny rules."""

import json

import anyio
import pytest

from support.command_hooks import doing, hook, run_claude_alone, write_settings
from treadle import Engine
from treadle.testing import Call, Say
from treadle_plugins import CommandHooks, Rules

CONDITIONS = ["Bash(touch a)", "Bash(touch d *)", "Write(real/**)", "Write(*.SECRET)", "Bash(mkdir *)"]
DENY = ["Bash(touch e *)", "Edit(locked/**)", "Read(./.env)", "Read(*.key)", "Read(!open.key)"]


def bash(command):
    return Call("Bash", command=command)


def write(name):
    return Call("Write", file_path=name, content="text")


# Each call, with what stops it.
CASES = [
    (bash("touch a 2>&1"), "hook"),
    (bash("touch a >/dev/null"), "hook"),
    (bash("touch a # why"), "hook"),
    (bash("stdbuf -oL touch d"), "hook"),
    (bash("timeout -s KILL 5 touch d"), "hook"),
    (bash("2>/dev/null touch d"), "hook"),
    (bash("touch d>/dev/null"), "hook"),
    (write("link/file"), "hook"),
    (write("i.secret"), "hook"),
    (bash("echo $(date)"), "hook"),
    (bash("touch ab"), None),
    (bash("echo 'b; mkdir c'"), None),
    (write("deep/real/file"), None),
    (bash("true && A=1 touch e f"), "rule"),
    (bash("echo 'b; touch e'"), None),
    (write("locked/file"), "rule"),
    (write("deep/locked/file"), "rule"),
    (write("door/file"), "rule"),
    (bash("echo text > locked/redirected"), "rule"),
    (Call("Read", file_path=".env"), "rule"),
    (Call("Read", file_path="deep/.env"), "rule"),
    (bash("cat .env"), "rule"),
    (write("new.key"), "rule"),
    (write("open.key"), None),
]


def lay_out(project):
    guards = [hook(f"echo SAID-{n} >&2; exit 2", **{"if": rule}) for n, rule in enumerate(CONDITIONS)]
    path = write_settings(project, PreToolUse=guards)
    path.write_text(json.dumps({**json.loads(path.read_text()), "permissions": {"deny": DENY}}))
    for link, folder in {"link": "real", "door": "locked"}.items():
        (project / folder).mkdir()
        (project / link).symlink_to(folder)
    (project / "deep").mkdir()
    for name in (".env", "deep/.env"):
        (project / name).write_text("private")


def script(heard):
    return doing(*(call for call, _ in CASES), Say("Done."), heard=heard)


def stopped_by(text):
    if "SAID-" in text:
        return "hook"
    return "rule" if any(word in text for word in ("denied", "deny rule", "blocked", "forbids")) else None


def outcome(project, heard):
    files = sorted(str(path.relative_to(project)) for path in project.rglob("*") if path.is_file())
    decisions = {
        str(dict(call.input)): stopped_by(text) for (call, _), text in zip(CASES, heard[1:], strict=False)
    }
    return decisions, files


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder, heard = tmp_path_factory.mktemp("reference"), []
    lay_out(folder / "project")
    anyio.run(run_claude_alone, folder / "project", script(heard), folder)
    return outcome(folder / "project", heard)


def test_claude_code_alone_makes_the_expected_decisions(reference):
    assert reference[0] == {str(dict(call.input)): stopper for call, stopper in CASES}


async def test_the_plugins_decide_as_claude_code_does(reference, tmp_path):
    project, heard = tmp_path / "project", []
    lay_out(project)
    plugins = [CommandHooks(), Rules(claude_settings=True)]
    async with Engine(plugins, run_dir=tmp_path / "run", cwd=project, model=script(heard)) as engine:
        await engine.api.agent.wait((await engine.api.agent.spawn("Work.")).id)
    assert outcome(project, heard) == reference
