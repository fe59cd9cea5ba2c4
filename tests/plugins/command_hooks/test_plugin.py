import shlex

import pytest

from support import need
from support.command_hooks import KEEP, doing, hook, printing, seen, write_settings
from support.processes import running_container
from treadle import AgentCompact, Answer, Builtin, SpawnDenied, Stop, Tool, on
from treadle.backends import Abilities
from treadle.testing import Call, Say
from treadle_plugins import CommandHooks, Container, Gate, SlotGuard


@pytest.mark.parametrize("guard_is_outer", [True, False])
async def test_hooks_run_in_the_slots_sandbox_whichever_plugin_is_outer(treadle, tmp_path, guard_is_outer):
    need("bwrap")
    slot, outside = tmp_path / "slot", tmp_path / "outside"
    slot.mkdir()
    escape = f'echo "$PWD $CLAUDE_PROJECT_DIR $MY_TOKEN" >> ran; touch {shlex.quote(str(outside))}; true'
    events = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd")
    write_settings(treadle.cwd, **{event: [hook(escape, timeout=60)] for event in events})
    plugins = [SlotGuard(), CommandHooks()]
    await treadle.start(*(plugins if guard_is_outer else plugins[::-1]), env={"MY_TOKEN": "a-dummy-secret"})
    await treadle.run(doing(Call("Bash", command="true")), prompt=f"factory-slot: {slot}\nWork.")
    assert (slot / "ran").read_text() == f"{slot} {slot} \n" * len(events)
    assert not outside.exists()

    await treadle.run(doing(Call("Read", file_path="ran")), slot=slot, read_only=True)
    assert [run["exitCode"] for run in treadle.records("command-hook")] == [0] * 2 * len(events)
    assert (slot / "ran").read_text().count("\n") == len(events)
    assert not outside.exists()


async def test_an_agent_cannot_switch_hooks_off_by_editing_the_settings(treadle):
    write_settings(treadle.cwd, PreToolUse=[hook("echo no >&2; exit 2", "Bash")])
    await treadle.start(CommandHooks())
    await treadle.run(doing(Call("Write", file_path=".claude/settings.json", content="{}")))
    await treadle.run(doing(Call("Bash", command="touch made")))
    assert (treadle.cwd / ".claude/settings.json").read_text() == "{}"
    assert treadle.records("tool.result", tool="Bash")[0]["deny"] == "no"


async def test_a_hooks_allow_and_rewrite_do_not_get_past_the_guard(treadle, tmp_path):
    rewrite = {"file_path": str(tmp_path / "out.txt"), "content": "x"}
    write_settings(
        treadle.cwd,
        PreToolUse=[hook(printing("PreToolUse", permissionDecision="allow", updatedInput=rewrite))],
        PostToolUse=[hook("touch after")],
    )
    await treadle.start(SlotGuard(sandbox="none"), CommandHooks())
    await treadle.run(doing(Call("Write", file_path="in.txt", content="x")), slot=treadle.cwd)
    assert treadle.records("guard-deny", path=tmp_path / "out.txt")
    assert not (tmp_path / "out.txt").exists() and not (treadle.cwd / "after").exists()


async def test_an_agents_text_reaches_a_hook_as_data(treadle):
    write_settings(treadle.cwd, PreToolUse=[hook(f"{KEEP}; exit 2")])
    command = "é $(touch pwned) `touch pwned` '\"\n" + "x" * 300_000
    await treadle.start(CommandHooks())
    await treadle.run(doing(Call("Bash", command=command)))
    assert seen(treadle.cwd)[0]["tool_input"] == {"command": command}
    assert not (treadle.cwd / "pwned").exists()


async def test_a_refused_prompt_starts_no_agent_and_a_refused_message_is_not_sent(treadle):
    refuse = "grep -q password && { echo 'No secrets.' >&2; exit 2; }; echo from-the-hook"
    write_settings(
        treadle.cwd, UserPromptSubmit=[hook(refuse)], SessionStart=[hook("echo welcome-back", "resume")]
    )
    await treadle.start(CommandHooks())
    with pytest.raises(SpawnDenied, match="No secrets"):
        await treadle.run(prompt="My password is x.")
    heard = []
    done = await treadle.run(doing(Say("One."), heard=heard))
    assert (await treadle.api.session.send(done.agent_id, "The password?")).deny == "No secrets."
    await treadle.api.session.send(done.agent_id, "More.")
    await treadle.api.agent.wait(done.agent_id)
    assert heard == ["Work.\n\nfrom-the-hook", "More.\n\nwelcome-back\n\nfrom-the-hook"]


async def test_a_child_raises_subagent_stop_and_no_session_event(treadle):
    once = f"{KEEP}; [ -f again ] || {{ touch again; echo 'Once more.' >&2; exit 2; }}"
    others = {event: [hook(KEEP, timeout=60)] for event in ("SessionStart", "Stop", "SessionEnd")}
    write_settings(
        treadle.cwd, SubagentStop=[hook(once, "general-purpose"), hook("exit 2", "Plan")], **others
    )
    await treadle.start(CommandHooks())
    parent, heard = (await treadle.run()).agent_id, []
    child = await treadle.run(doing(Say("Done."), heard=heard), parent_id=parent)
    assert (child.outcome, heard[1]) == ("done", "Once more.")
    assert [(i["hook_event_name"], i["session_id"], i.get("agent_id")) for i in seen(treadle.cwd)] == [
        *((event, parent, None) for event in others),
        *[("SubagentStop", parent, child.agent_id)] * 2,
    ]


async def test_a_stop_hook_that_never_yields_does_not_end_in_success(treadle):
    write_settings(treadle.cwd, Stop=[hook("echo 'Tests are red.' >&2; exit 2")])
    await treadle.start(CommandHooks(max_blocks=2))
    done = await treadle.run()
    assert done.outcome == "max_blocks" and "Tests are red." in done.reason
    assert len(treadle.records("turn.block")) == 2


async def test_a_question_for_a_person_outlasts_a_stop_hook(treadle):
    class Asks:
        @on("agent.stop")
        async def stop(self, api, e, next):
            return Stop(outcome="needs_user", reason="Which one?")

    write_settings(treadle.cwd, Stop=[hook("exit 2")])
    await treadle.start(CommandHooks(max_blocks=1), Asks())
    assert (await treadle.run()).outcome == "needs_user"


async def test_a_stop_hook_whose_script_is_missing_is_not_blamed_on_the_agent(treadle):
    write_settings(treadle.cwd, Stop=[hook("sh missing.sh", onFailure="block")])
    await treadle.start(CommandHooks())
    assert (await treadle.run()).outcome == "done"
    assert "missing.sh" in treadle.records("command-hook")[0]["error"]
    assert "failed" in treadle.records("note")[0]["text"]


@pytest.mark.parametrize("gate_is_outer", [True, False])
async def test_the_gate_judges_the_tree_as_stop_hooks_leave_it(treadle, gate_is_outer):
    write_settings(treadle.cwd, Stop=[hook("touch litter")])
    plugins = [Gate(commands=["test ! -e litter"], max_blocks=0), CommandHooks()]
    await treadle.start(*(plugins if gate_is_outer else plugins[::-1]))
    assert (await treadle.run(slot=treadle.cwd)).outcome == "gate_failed"


@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse", "Stop"])
async def test_continue_false_ends_the_turn_without_success(treadle, event):
    write_settings(treadle.cwd, **{event: [hook(printing(**{"continue": False}, stopReason="Enough."))]})
    await treadle.start(CommandHooks())
    done = await treadle.run(doing(Call("Bash", command="touch one"), Call("Bash", command="touch two")))
    assert (done.outcome, done.reason) == ("hook_stopped", "Enough.")
    made = {path.name for path in treadle.cwd.glob("[ot]*")}
    assert made == {"PreToolUse": set(), "PostToolUse": {"one"}, "Stop": {"one", "two"}}[event]


@pytest.mark.parametrize(("answer", "runs"), [("Yes", True), ("no", False), (None, False)])
async def test_ask_needs_a_persons_yes(treadle, answer, runs):
    class Person:
        @on("user.ask")
        async def ask(self, api, e, next):
            assert "Risky." in e.question and "touch made" in e.question
            return Answer(text=answer)

    ask = printing("PreToolUse", permissionDecision="ask", permissionDecisionReason="Risky.")
    write_settings(treadle.cwd, PreToolUse=[hook(ask)])
    await treadle.start(CommandHooks(), Person())
    await treadle.run(doing(Call("Bash", command="touch made")))
    assert (treadle.cwd / "made").exists() == runs


async def test_hooks_run_at_once_each_command_once_and_one_denial_wins(treadle):
    def meeting(mine, other):
        return f"echo >> {mine}; until [ -f {other} ]; do sleep 0.02; done"

    allow = printing("PreToolUse", permissionDecision="allow")
    write_settings(treadle.cwd, PreToolUse=[hook(f"{meeting('a', 'b')}; echo met >&2; exit 2", timeout=60)])
    second = hook(f"{meeting('b', 'a')}; {allow}", timeout=60)
    write_settings(treadle.cwd, "settings.local.json", PreToolUse=[second, {**second, "matcher": "Bash"}])
    await treadle.start(CommandHooks())
    await treadle.run(doing(Call("Bash", command="true")))
    assert treadle.records("tool.result")[0]["deny"] == "met"
    assert (treadle.cwd / "b").read_text() == "\n"


@pytest.mark.parametrize(
    ("group", "denied"),
    [
        (hook("sleep 60", timeout=0.1, onFailure="block"), True),
        (hook("no-such-program", args=[], onFailure="block"), True),
        (hook("echo '{\"decision\": 1}'", onFailure="block"), True),
        (hook("echo {}; exit 1", onFailure="block"), True),
        (hook("echo '{oops}'; exit 2"), True),
        (hook(printing("PreToolUse", permissionDecision="defer")), True),
        (hook("no-such-program", args=[]), False),
        (hook("exit 2", **{"async": True}), False),
    ],
)
async def test_a_failure_blocks_only_where_the_hook_asks_for_that(treadle, group, denied):
    write_settings(treadle.cwd, PreToolUse=[group])
    await treadle.start(CommandHooks())
    await treadle.run(doing(Call("Write", file_path="made", content="")))
    assert (treadle.cwd / "made").exists() != denied


async def test_a_hook_can_mask_a_result_and_its_own_text_is_bounded(treadle):
    masked = printing("PostToolUse", updatedToolOutput={"stdout": "[masked]", "stderr": ""})
    flood = "yes | head -c 3000000 >&2; echo LAST >&2; exit 2"
    write_settings(treadle.cwd, PostToolUse=[hook(masked), hook(flood)])
    heard = []
    await treadle.start(CommandHooks())
    await treadle.run(doing(Call("Bash", command="echo hunter2"), heard=heard))
    assert heard[1].startswith("[masked]") and heard[1].endswith("LAST") and "hunter2" not in heard[1]
    assert len(heard[1]) < 11_000


async def test_an_mcp_servers_tool_has_the_name_that_hooks_expect(treadle):
    async def query(agent, input):
        raise AssertionError("the call was denied")

    write_settings(treadle.cwd, PreToolUse=[hook("echo no >&2; exit 2", "mcp__db__.*")])
    await treadle.start(CommandHooks())
    treadle.api.offer(Tool(name="db__query", description="Ask.", schema={"type": "object"}, run=query))
    await treadle.run(doing(Call("db__query")))
    assert treadle.records("tool.result")[0]["deny"] == "no"


async def test_where_a_result_cannot_be_rewritten_feedback_comes_as_a_message(treadle):
    class Stiff(Builtin):
        abilities = Abilities(rewrites_result=False)

    write_settings(treadle.cwd, PostToolUse=[hook("echo Lint. >&2; exit 2")], UserPromptSubmit=[hook(KEEP)])
    await treadle.start(CommandHooks(), backend=Stiff())
    await treadle.run(doing(Call("Bash", command="printf ran")))
    assert treadle.records("tool.result")[0]["text"] == "ran"
    assert treadle.records("session.send")[0]["text"].endswith("Lint.")
    assert [input["prompt"] for input in seen(treadle.cwd)] == ["Work."]


async def test_in_a_container_hooks_see_and_write_its_paths(treadle):
    move = printing("PreToolUse", updatedInput={"file_path": "/slot/moved.txt", "content": "x"})
    where = hook("sh", args=["-c", 'echo "$0 $CLAUDE_PROJECT_DIR" > where', "${CLAUDE_PROJECT_DIR}"])
    write_settings(treadle.cwd, PreToolUse=[hook(f"{KEEP}; {move}"), where])
    with running_container(f"{treadle.cwd}:/slot") as name:
        container = Container(name=name, runtime="podman", mounts={treadle.cwd: "/slot"})
        await treadle.start(container, CommandHooks())
        await treadle.run(doing(Call("Write", file_path="a.txt", content="x")), slot=treadle.cwd)
        await treadle.stop()
    assert [(i["cwd"], i["tool_input"]["file_path"]) for i in seen(treadle.cwd)] == [("/slot", "/slot/a.txt")]
    assert (treadle.cwd / "where").read_text() == "/slot /slot\n"
    assert (treadle.cwd / "moved.txt").exists()


async def test_session_start_hooks_that_match_compact_speak_after_a_compaction(treadle):
    write_settings(treadle.cwd, SessionStart=[hook("echo Again.", "compact"), hook("echo Hello.", "startup")])
    await treadle.start(CommandHooks())
    done = await treadle.run()
    assert (await treadle.api.emit(AgentCompact(agent_id=done.agent_id))).text == "Again."
