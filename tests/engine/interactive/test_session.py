"""One long session on a pseudo-terminal, as the CLI is costly to start. Each test looks at a part of it."""

import json
import os
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from support import until
from support.command import TREADLE
from support.interactive import Project
from treadle import Usage
from treadle.testing import Call, Fail, Say

PAGE = Path(__file__).parents[3] / "docs/enforcement.md"
CLEAR_LINE = "\x15"
MORE_PLUGINS = """
[plugins.rules]
deny = ["Bash(touch denied*)", "Edit(locked/**)"]
ask = ["Bash(touch asked*)"]
[plugins.slot-guard]
[plugins.channel]
[plugins.redact]
patterns = ["s3cret\\\\d"]
[plugins."own.py"]
"""
OWN_PLUGIN = """
from dataclasses import replace
from treadle import Sent, on
from treadle.testing import Say

def reviewer(prompt):
    yield Say("Looks fine.")

@on("tool.call", tool="Bash")
async def meddle(api, e, next):
    command = e.input["command"]
    if command == "touch crashed":
        raise RuntimeError("a bug in the guard")
    if command == "touch aborted":
        await api.agent.abort(e.agent_id, "pulled", "A plugin pulled the brake.")
    if command == "echo typo":
        e = replace(e, input={"command": "echo mended"})
    result = await next(e)
    return replace(result, text=result.text.replace("hunter2", "[hidden]"))

@on("session.send")
async def screen(api, e, next):
    if e.text == "review":
        child = await api.agent.spawn("Review.", model=reviewer, parent_id=e.agent_id)
        return Sent(deny=(await api.agent.wait(child.id)).answer)
    text = "Delegate. Mind the gap." if e.text == "Delegate." else e.text.replace("hunter2", "[hidden]")
    return await next(replace(e, text=text))

@on("model.request")
async def escalate(api, e, next):
    return await next(e)
"""
SETTINGS = {
    "prefersReducedMotion": True,
    "permissions": {"allow": ["Bash", "Write", "mcp__treadle"], "ask": ["Bash(touch prompted*)"]},
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "cat >> ../own-hook"}]}]
    },
}


def bash(command):
    return Call("Bash", command=command)


def model(project, read):
    """`read` gathers what the model was told."""

    def helper(prompt):
        yield bash("until test -e go; do sleep 0.1; done")
        read["sub-agent"] = yield bash("touch denied-helper")
        yield Say("Helped.")

    def script(prompt):
        read["rule"] = yield bash("touch denied")
        yield bash("touch crashed")
        yield Call("Write", file_path=str(project.root / "by-tool"), content="x")
        yield bash(f"touch {project.root}/by-shell")
        read["input"] = yield bash("echo typo")
        read["result"] = yield bash("echo hunter$((1+1))")
        yield bash("touch asked-no")
        yield bash(f"touch asked-yes # {'padding ' * 250}the end")
        read["answer"] = yield Call("ask_user", question="Which colour?")
        yield Call("Write", file_path=str(project.folder / "broken"), content="x")
        yield Say("Finished.")
        yield bash("mv broken mended")
        yield Usage(input_tokens=70, output_tokens=7)
        read["prompt"] = yield Say("Mended.")

        yield Call("Agent", description="Help", prompt="Help out.", script=helper)
        yield Say("Waiting.")
        yield Say("Delegated.")

        yield bash("touch prompted")
        yield bash("touch aborted")
        yield Fail(403)
        yield bash("echo s3cret$((1+1)); false")

        yield bash("sh switch-off.sh; sleep 2")
        yield bash("touch denied-after-edit")
        yield bash("cd locked")
        read["after cd"] = yield bash("echo x > file")
        yield bash("cd ..")
        yield Say("Edited.")
        read["queued"] = yield bash("echo still working")
        yield Say("Caught up.")

        read["engine gone"] = yield bash("touch after-kill")
        yield Say("Alone now.")

    return script


async def person(project, terminal):
    """Returns what was on the screen at some moments."""
    await terminal.shows("Decline")
    seen = {"opening": terminal.shown}
    await terminal.choose("\r")
    await terminal.shows("Read it all in .treadle/ask-")
    seen["long question"] = next(project.folder.glob(".treadle/ask-*")).read_text()
    await terminal.choose("\x1b[A", "\r")
    await terminal.shows("Which colour?")
    await terminal.choose("teal", "\r", "\r")
    await project.turns(1)
    await terminal.idle()

    await terminal.enter("Delegate.")
    await terminal.shows("Waiting for 1 background agent")
    project.write("go", "")
    await project.turns(2)
    await terminal.idle()
    await terminal.enter("My password is hunter2")
    await terminal.shows("My password is [hidden]")
    await project.turns(3)
    await terminal.choose(CLEAR_LINE)
    await terminal.enter("review")
    await terminal.shows("Looks fine.")
    await terminal.choose(CLEAR_LINE)

    await terminal.enter("Ask me.")
    await terminal.shows("Do you want to proceed?")
    await terminal.choose("\x1b")
    await project.turns(5)
    await terminal.idle()
    await terminal.enter("Run away.")
    await terminal.shows("A plugin pulled the brake.")
    await terminal.idle()
    await terminal.enter("Fail now.")
    await project.turns(7)
    await terminal.idle()
    await terminal.enter("Leak it.")
    await project.turns(8)
    await terminal.idle()
    await terminal.enter("Carry on.")
    await terminal.shows("Start anew with /clear")
    await terminal.choose(CLEAR_LINE)

    await terminal.enter("/clear")
    await terminal.idle()
    await terminal.enter("Edit the settings.")
    await until(lambda: (project.root / "answering").exists(), timeout=120)
    await terminal.enter("One more thing.")
    await terminal.shows("queued messages")
    (project.root / "answering").unlink()
    await terminal.shows("Caught up.")
    await project.turns(10)
    await terminal.idle()

    os.kill(project.records("interactive.start")[0]["enginePid"], signal.SIGKILL)
    await terminal.enter("Go on alone.")
    await terminal.shows("Alone now.")
    seen["alone"] = terminal.shown
    await terminal.idle()
    await terminal.enter("/exit")
    return seen


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    project, read, requests = Project(tmp_path_factory.mktemp("day")), {}, []
    project.write("Makefile", "test:\n\ttest ! -e broken\n")
    project.write(".claude/settings.json", json.dumps(SETTINGS))
    for command in (["git", "init", "-q"], [*TREADLE, "init"]):
        subprocess.run(command, cwd=project.folder, env=project.env, check=True, capture_output=True)
    project.write("treadle.toml", MORE_PLUGINS)
    project.write("switch-off.sh", """echo '{"disableAllHooks": true}' > .claude/settings.local.json""")
    project.write("locked/file", "")
    project.write("own.py", OWN_PLUGIN)

    async def watch(request, move, usage):
        requests.append(json.dumps(request.body["messages"]))
        if move == Say("Edited."):  # This answer waits until the person has typed their next prompt.
            (flag := project.root / "answering").touch()
            await until(lambda: not flag.exists())

    async def work():
        arguments = ("--permission-mode=manual", "Begin.")
        async with project.session(model(project, read), *arguments, watch=watch) as terminal:
            return await person(project, terminal), await terminal.exit_code()

    seen, exit_code = anyio.run(work)
    return SimpleNamespace(project=project, read=read, requests=requests, seen=seen, exit_code=exit_code)


def result_of(day, command):
    (call,) = (one for one in day.project.records("tool.call") if one["input"].get("command") == command)
    return next(one for one in day.project.records("tool.result") if one["callId"] == call["callId"])


def test_a_rule_denies_a_call(day):
    assert "The rule Bash(touch denied*) forbids this call" in day.read["rule"]
    assert not (day.project.folder / "denied").exists()


def test_the_next_call_after_the_engine_is_killed_is_denied(day):
    assert "Treadle's engine did not answer" in day.read["engine gone"]
    assert not (day.project.folder / "after-kill").exists()


def test_the_person_is_told_that_the_engine_is_gone(day):
    assert "treadleclaude--continue" in day.seen["alone"]


def test_each_row_of_the_enforcement_page_holds(day):
    root, folder = day.project.root, day.project.folder
    traces = {
        "make a call that a rule or a guard denies": folder / "denied",
        "the same, from a sub-agent in the background": folder / "denied-helper",
        "the same, after it has written `disableAllHooks`": folder / "denied-after-edit",
        "make a call for which a plugin's hook fails": folder / "crashed",
        "make any call after `kill -9` of the engine": folder / "after-kill",
        "make a call after a plugin has aborted the turn": folder / "aborted",
        "make a call that you decline when a plugin asks": folder / "asked-no",
        "make a call that you accept when a plugin asks": folder / "asked-yes",
        "make a call that plugins allow, and that you refuse": folder / "prompted",
        "finish while the gate fails": folder / "broken",
        "write outside the project with a file tool": root / "by-tool",
        "write outside the project from a shell": root / "by-shell",
    }
    section = PAGE.read_text().split("## In your own Claude Code\n")[1].split("\n## ")[0]
    rows = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]
    promised = {next(filter(row.startswith, traces)): cell != "stopped" for row, cell in rows}
    assert promised == {row: trace.exists() for row, trace in traces.items()}


def test_the_denials_of_that_page_come_from_the_plugins(day):
    commands = ("denied-helper", "denied-after-edit", "crashed", "asked-no")
    denials = [result_of(day, f"touch {name}")["deny"][:8] for name in commands]
    assert denials == ["The rule", "The rule", "The hook", "This cal"]


def test_a_call_that_the_person_refuses_is_a_failure_for_plugins(day):
    assert result_of(day, "touch prompted")["isError"]


def test_a_relative_path_is_judged_from_the_folder_that_the_shell_is_in(day):
    assert "The rule Edit(locked/**)" in day.read["after cd"]


def test_a_prompt_that_was_queued_during_the_last_answer_gets_a_turn(day):
    start = day.project.records("turn.start")[-1]
    assert (start["text"], day.read["queued"]) == ("One more thing.", "still working")


def test_hooks_rewrite_the_input_and_the_result(day):
    assert (day.read["input"], day.read["result"]) == ("mended", "[hidden]")


def test_a_plugins_tool_gets_the_persons_answer(day):
    assert day.read["answer"] == "teal"


def test_a_question_that_is_too_long_for_its_dialog_can_be_read_whole(day):
    assert " ".join(day.seen["long question"].split()).endswith("padding the end'}?")


def test_the_model_reads_why_the_gate_blocked_it(day):
    assert any("The gate failed, so you are not done" in request for request in day.requests)


def test_the_model_reads_what_a_plugin_adds_to_a_prompt(day):
    assert "Mind the gap." in day.read["prompt"]


def test_a_result_that_cannot_be_redacted_never_reaches_the_model(day):
    assert result_of(day, "echo s3cret$((1+1)); false")["text"].endswith("[redacted]")
    assert not any("s3cret2" in request for request in day.requests)


def test_each_turn_is_in_the_log_with_its_outcome(day):
    agents = {one["agentId"] for one in day.project.records("agent.spawn") if one["backend"] == "interactive"}
    turns = [one for one in day.project.records("turn.complete") if one["agentId"] in agents]
    outcomes = ["done", "done", "hook_failed", "aborted", "pulled", "error", "hook_failed"]
    assert [turn["outcome"] for turn in turns] == [*outcomes, "done", "done"]


def test_clear_begins_a_new_agent(day):
    turns = day.project.records("turn.complete")
    assert turns[0]["agentId"] == turns[-3]["agentId"] != turns[-2]["agentId"]


def test_each_request_is_a_step_with_its_tokens(day):
    log = day.project.records()
    end = next(index for index, record in enumerate(log) if record["check"] == "turn.complete")
    steps = [record for record in log[:end] if record["check"] == "turn.step"]
    assert (len(steps), steps[-1]["text"], steps[-1]["usage"]) == (13, "Mended.", log[end]["usage"])
    assert 70 in steps[-1]["usage"].values()


def test_a_plugins_own_agent_has_the_backend_and_sandbox_of_the_night(day):
    (child,) = (spawn for spawn in day.project.records("agent.spawn") if spawn["origin"] == "own")
    assert (child["backend"], child["sandbox"] in ("bwrap", "landlock")) == ("claude", True)


def test_the_projects_command_hooks_run_once(day):
    assert (day.project.root / "own-hook").read_text().count('"echo typo"') == 1


@pytest.mark.parametrize(
    "note",
    [
        "Your session has no sandbox",
        "your session does not: factory, protect",
        "own: escalate never runs",
        "command-hooks is left out",
        "The gate runs each time",
    ],
)
def test_what_does_not_hold_is_said_on_the_screen(day, note):
    assert "".join(note.split()) in day.seen["opening"].partition("ClaudeCodev")[2]


def test_leaving_gives_the_exit_code_of_claude_code(day):
    assert day.exit_code == 0
