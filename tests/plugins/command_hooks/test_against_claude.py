"""One settings file and one script, under Claude Code's own hook runner and under the plugin."""

import json
import re
import shutil

import anyio
import pytest

from support import need
from support.command_hooks import hook, printing, run_claude_alone, write_settings
from treadle import Engine
from treadle.testing import Call, Say
from treadle_plugins import CommandHooks

BLOCK_RM = """#!/bin/sh
case "$(jq -r .tool_input.command)" in
  *"rm -rf"*) echo "SAID-no-rm" >&2; exit 2 ;;
esac
"""
FORMAT = """jq -r .tool_input.file_path | { read -r file; sed -i 's/ *= */ = /' "$file"; }"""
NEEDS_CHANGELOG = """#!/bin/sh
jq -c '{hook_event_name, stop_hook_active, last_assistant_message}' >> seen.jsonl
[ -f CHANGELOG ] || echo '{"decision": "block", "reason": "SAID-no-changelog"}'
"""
SEE = "jq -c '{hook_event_name, tool_name, tool_input, source, prompt, reason, cwd}' >> seen.jsonl"
SEE_BASH = "jq -c '.tool_response | {stdout, interrupted}' >> seen.jsonl"


def pre(**fields):
    return printing("PreToolUse", **fields)


BLOCK_AND_ALLOW = printing(
    decision="block",
    reason="SAID-both",
    hookSpecificOutput={"hookEventName": "PreToolUse", "permissionDecision": "allow"},
)
# Each guards the command `touch NAME`, as (hook, its fields, whether the command runs).
CASES = {
    "json-deny": (pre(permissionDecision="deny", permissionDecisionReason="SAID-deny"), {}, False),
    "old-block": (printing(decision="block", reason="SAID-old"), {}, False),
    "block-and-allow": (BLOCK_AND_ALLOW, {}, False),
    "ask": (pre(permissionDecision="ask", permissionDecisionReason="SAID-ask"), {}, False),
    "exit-2-wins": (pre(permissionDecision="allow") + "; echo SAID-two >&2; exit 2", {}, False),
    "json-with-exit-1": (pre(permissionDecision="deny") + "; exit 1", {}, False),
    "only-in-claude": ('[ -z "$CLAUDECODE" ] || exit 2', {}, False),
    "after-a-bom": (r"printf '\357\273\277'; " + pre(permissionDecision="deny"), {}, False),
    "exit-1": ("echo SAID-one >&2; exit 1", {}, True),
    "missing": ("./no-such-hook", {}, True),
    "missing-blocks": ("./no-such-guard", {"onFailure": "block"}, False),
    "slow": ("sleep 30; exit 2", {"timeout": 0.2}, True),
    "broken-json": ("echo '{deny}'", {}, True),
    "unnamed-event": (printing(hookSpecificOutput={"permissionDecision": "deny"}), {}, True),
    "chatter": ("echo SAID-chatter; " + pre(permissionDecision="deny"), {}, True),
    "context": (pre(additionalContext="SAID-context"), {}, True),
    "rewritten": (pre(permissionDecision="allow", updatedInput={"command": "touch instead"}), {}, False),
    "exec-form": ("sh", {"args": ["-c", 'test -d "$0/.claude" && exit 2', "${CLAUDE_PROJECT_DIR}"]}, False),
}


def lay_out(project):
    write_settings(
        project,
        SessionStart=[hook(f"{SEE}; echo SAID-start", "startup"), hook("echo SAID-resume", "resume")],
        UserPromptSubmit=[hook(f"{SEE}; " + printing("UserPromptSubmit", additionalContext="SAID-prompt"))],
        PreToolUse=[
            hook('"$CLAUDE_PROJECT_DIR"/.claude/block-rm.sh', "Bash"),
            hook(SEE, "Write|Edit"),
            hook("echo SAID-locked >&2; exit 2", "^Wri", **{"if": "Write(locked/**)"}),
            hook("exit 2", "Bas"),
            *(
                hook(command, "Bash", **fields, **{"if": f"Bash(touch {name})"})
                for name, (command, fields, _) in CASES.items()
            ),
        ],
        PostToolUse=[
            hook(FORMAT, "Edit|Write"),
            hook("echo SAID-lint >&2; exit 2", "Edit"),
            hook(SEE_BASH, "Bash", **{"if": "Bash(printf *)"}),
        ],
        PostToolUseFailure=[hook(printing("PostToolUseFailure", additionalContext="SAID-failure"))],
        Stop=[hook(".claude/changelog.sh")],
        SessionEnd=[hook(SEE, timeout=30)],
    )
    for name, text in {"block-rm.sh": BLOCK_RM, "changelog.sh": NEEDS_CHANGELOG}.items():
        (project / ".claude" / name).write_text(text)
        (project / ".claude" / name).chmod(0o755)
    (project / "precious").mkdir()


def script_for(project, heard):
    moves = {
        "rm": Call("Bash", command="rm -rf precious"),
        "write": Call("Write", file_path="notes.txt", content="a=1\nb   =2\n"),
        "read": Call("Read", file_path=str(project / "notes.txt")),
        "edit": Call("Edit", file_path="notes.txt", old_string="b = 2", new_string="c=3", replace_all=False),
        "locked": Call("Write", file_path="locked/a.md", content="x"),
        "output": Call("Bash", command="printf hello"),
        "failure": Call("Bash", command="exit 3"),
        **{name: Call("Bash", command=f"true && touch {name}") for name in CASES},
        "stop": Say("First."),
        "changelog": Call("Bash", command="touch CHANGELOG"),
        "end": Say("Second."),
    }

    def script(prompt):
        heard["prompt"] = prompt
        for name, move in moves.items():
            heard[name] = yield move

    return script


async def under_claude(project, script, folder):
    """The CLI alone, reading the project's settings itself."""
    bodies = []

    async def watch(request, move, usage):
        bodies.append(json.dumps(request.body["messages"]))

    await run_claude_alone(project, script, folder, watch=watch)
    return set(re.findall(r"SAID-[a-z-]+", _without_commands(bodies[-1], project)))


def _without_commands(body, project):
    """The CLI quotes a hook's command beside its message, and the message is what is compared."""
    for groups in json.loads((project / ".claude/settings.json").read_text())["hooks"].values():
        for group in groups:
            body = body.replace(json.dumps(group["hooks"][0]["command"])[1:-1], "")
    return body


async def under_plugin(project, script, folder, backend):
    async with Engine([CommandHooks()], run_dir=folder, cwd=project, backend=backend, model=script) as engine:
        agent = await engine.api.agent.spawn("Work.")
        done = await engine.api.agent.wait(agent.id)
    assert (done.outcome, done.answer) == ("done", "Second.")


def what_is_left(project):
    files = {path.name: path.is_file() and path.read_text() for path in project.iterdir()}
    files["seen.jsonl"] = [json.loads(line) for line in files["seen.jsonl"].splitlines()]
    shutil.rmtree(project)
    return files


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    need("jq")
    folder = tmp_path_factory.mktemp("reference")
    project = folder / "a project"
    lay_out(project)
    said = anyio.run(under_claude, project, script_for(project, {}), folder)
    return project, said, what_is_left(project)


def test_the_reference_run_makes_the_expected_decisions(reference):
    _, said, files = reference
    assert "precious" in files and "instead" in files and "CHANGELOG" in files and "locked" not in files
    assert files["notes.txt"] == "a = 1\nc = 3\n"
    assert {name: name in files for name in CASES} == {name: runs for name, (_, _, runs) in CASES.items()}
    assert {"SAID-no-rm", "SAID-no-changelog", "SAID-lint"} <= said


@pytest.mark.parametrize("backend", ["builtin", "claude"])
async def test_hooks_decide_and_see_the_same_as_under_claude_codes_own_runner(reference, backend, tmp_path):
    project, said, files = reference
    heard = {}
    lay_out(project)
    try:
        await under_plugin(project, script_for(project, heard), tmp_path, backend)
    finally:
        left = what_is_left(project)
    assert left == files
    assert set(re.findall(r"SAID-[a-z-]+", _heard(heard))) == said
    assert "SAID-no-rm" in heard["rm"] and "SAID-no-changelog" in heard["stop"]


def _heard(heard):
    return re.sub(r"hook `.*?`", "", "\n".join(heard.values()))
