"""Any ACP command, through an agent that misbehaves on request."""

import json
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import support
from support import need, records
from support.engines import reminding
from support.processes import Sleeper
from treadle import ContainerSpec, Engine, Sandbox, SetupError, SpawnError, ToolResult, Usage, on, tool
from treadle.backends import Acp, Gemini, Opencode
from treadle_plugins import SlotGuard

AGENT = str(Path(support.__file__).with_name("acp_agent.py"))


@pytest.fixture
def slot(tmp_path):
    (tmp_path / "slot").mkdir()
    return tmp_path / "slot"


@pytest.fixture
def session(tmp_path, slot):
    """Gives `turn(*moves)`, which plays one turn of one agent."""

    @asynccontextmanager
    async def session(*plugins, flags=(), bridge="socket", auth_method=None, **spawn):
        backend = Acp(
            name="small",
            command=[sys.executable, "-IS", AGENT, *flags],
            bridge=bridge,
            auth_method=auth_method,
        )
        async with Engine(plugins, run_dir=tmp_path / "run", cwd=slot, backend=backend) as engine:
            api, agent = engine.api, None

            async def turn(*moves):
                nonlocal agent
                if agent:
                    await api.session.send(agent.id, json.dumps(moves))
                else:
                    agent = await api.agent.spawn(json.dumps(moves), **spawn)
                return await api.agent.wait(agent.id)

            yield turn

    return session


async def test_large_split_and_small_messages_arrive_whole(session):
    async with session() as turn:
        done = await turn(["say", "x", 5_000_000], ["say_bytewise", "é😀"], ["say", "end"])
    assert (done.outcome, done.answer) == ("done", "x" * 5_000_000 + "é😀end")


async def test_the_answer_is_the_last_message(session):
    chunks = [("1", "A summary."), ("2", "All "), ("2", "done.")]
    updates = [{"messageId": id, "content": {"type": "text", "text": text}} for id, text in chunks]
    async with session() as turn:
        done = await turn(*(["update", "agent_message_chunk", update] for update in updates))
    assert done.answer == "All done."


async def test_junk_on_stdout_is_recorded_and_the_turn_completes(session, tmp_path):
    junk = ["starting up", "", "[1]", '{"jsonrpc": "2.0", "method": "novel"}']
    async with session() as turn:
        done = await turn(
            *(["raw", line + "\n"] for line in junk), ["update", "unheard_of", {}], ["say", "ok"]
        )
    assert (done.outcome, done.answer) == ("done", "ok")
    *lines, last = (record["line"] for record in records(tmp_path / "run", "cli.oddity"))
    assert lines == junk
    assert "unheard_of" in last


async def test_running_costs_become_each_turns_own_also_in_a_new_process(session, tmp_path):
    async with session() as turn:
        turns = [
            await turn(["cost", 0.10]),
            await turn(["cost", 0.25], ["exit", 0]),
            await turn(["cost", 0.30]),
        ]
    assert [done.usage.cost for done in turns] == pytest.approx([0.10, 0.15, 0.05])
    assert turns[2].answer == ""
    assert records(tmp_path / "run", "tool.call") == [], "replayed history raises nothing"


@pytest.mark.parametrize(("input", "total"), [(100, 110), (70, 110)])
async def test_cached_tokens_count_once_whether_or_not_input_includes_them(session, input, total):
    usage = {"inputTokens": input, "outputTokens": 10, "cachedReadTokens": 30, "totalTokens": total}
    async with session() as turn:
        done = await turn(["result", {"usage": usage}])
    assert done.usage == Usage(input_tokens=70, output_tokens=10, cache_read_tokens=30)


async def test_no_way_of_stopping_early_counts_as_done(session):
    async with session() as turn:
        gone = await turn(["say", "All fixed."], ["exit", 0])
        assert (gone.outcome, gone.error.kind) == ("error", "crash")
        assert "giving up" in gone.reason
        for code, kind, status in [(401, "auth", 401), (429, "rate_limit", 429), (-32000, "auth", None)]:
            error = (await turn(["fail", code])).error
            assert (error.kind, error.status) == (kind, status)
        for stop, kind in [("max_tokens", "context"), ("refusal", "refusal"), ("cancelled", "crash")]:
            assert (await turn(["result", {"stopReason": stop}])).error.kind == kind
        assert (await turn(["result", {"stopReason": "max_turn_requests"}])).outcome == "max_turns"


async def test_an_unasked_write_is_observed_and_the_sandbox_stops_it_outside(session, tmp_path, slot):
    need("bwrap")
    inside, outside = str(slot / "in.txt"), str(tmp_path / "out.txt")
    async with session(SlotGuard(sandbox="bwrap"), slot=slot) as turn:
        done = await turn(["write", [inside], False], ["write", [outside], False])
    assert done.outcome == "done"
    assert (Path(inside).exists(), Path(outside).exists()) == (True, False)
    calls = records(tmp_path / "run", "tool.call")
    assert [(c["tool"], c["input"]["file_path"], c["guarded"]) for c in calls] == [
        ("Write", inside, False),
        ("Write", outside, False),
    ]
    assert [r["isError"] for r in records(tmp_path / "run", "tool.result")] == [False, True]
    assert records(tmp_path / "run", "guard-deny") == []


async def test_every_file_of_a_request_is_judged_and_one_that_names_none_is_refused(session, tmp_path, slot):
    a, b, c, outside = slot / "a", slot / "b", slot / "c", tmp_path / "out"
    async with session(SlotGuard(sandbox="none"), slot=slot) as turn:
        await turn(["write", [str(a), str(b)], True])
        denied = await turn(["write", [str(c), str(outside)], True])
        blind = await turn(["ask", {"toolCallId": "1", "kind": "edit"}])
    assert [path.exists() for path in (a, b, c, outside)] == [True, True, False, False]
    assert denied.answer.startswith("Denied: ") and str(slot) in denied.answer
    assert "did not say what" in blind.answer
    calls, results = (
        [r["callId"] for r in records(tmp_path / "run", c)] for c in ("tool.call", "tool.result")
    )
    assert len(set(calls)) == 5 and sorted(calls) == sorted(results)


async def test_a_call_that_the_agent_leaves_open_still_ends(session, tmp_path):
    call = {"toolCallId": "1", "title": "true", "kind": "execute"}
    async with session() as turn:
        done = await turn(["ask", call], ["update", "tool_call", {**call, "toolCallId": "2"}])
    assert done.outcome == "done"
    assert [(r["tool"], r["isError"]) for r in records(tmp_path / "run", "tool.result")] == [
        ("Bash", True)
    ] * 2


async def test_permission_is_never_given_for_always(session):
    always = [{"optionId": "id-allow_once", "name": "yes", "kind": "allow_always"}]
    async with session() as turn:
        done = await turn(["ask", {"toolCallId": "1", "title": "true", "kind": "execute"}, always])
    assert done.outcome == "error" and "just once" in done.reason


@pytest.mark.parametrize("what", ["input", "result", "twice"])
async def test_a_rewrite_that_cannot_be_applied_fails_the_turn(session, tmp_path, slot, what):
    class Rewriter:
        @on("tool.call")
        async def rewrite(self, api, e, next):
            if what == "input":
                return await next(replace(e, input={**e.input, "content": "other"}))
            await next(e)
            return await next(e) if what == "twice" else ToolResult(text="other")

    async with session(Rewriter()) as turn:
        done = await turn(["write", [str(slot / "a")], True])
    assert done.outcome == "hook_failed"
    assert len(records(tmp_path / "run", "hook.error")) == 1
    assert (slot / "a").exists() == (what != "input")


async def test_a_redactor_that_comes_too_late_is_named_and_fails_the_turn(session, tmp_path, slot):
    class Late:
        @on("model.read", kind="result")
        async def mask(self, api, e, next):
            return await next(replace(e, text="masked"))

    async with session(Late()) as turn:
        done = await turn(["write", [str(slot / "a")], True])
    assert done.outcome == "hook_failed"
    assert any("late cannot screen all" in note["text"] for note in records(tmp_path / "run", "note"))


async def test_the_system_prompt_precedes_the_first_message_only(session, slot):
    (slot / "AGENTS.md").write_text("Use tabs.")
    async with session(instructions="Be brief.") as turn:
        first, second = await turn(["echo"]), await turn(["echo"])
    assert "Use tabs." in first.answer and "Be brief." in first.answer
    assert second.answer == '[["echo"]]'


async def test_a_first_message_that_the_model_never_took_up_is_not_lost(session):
    async with session() as turn:
        await turn(["fail", 429])
        assert (await turn(["echo"])).answer == '[["fail", 429]]\n\n[["echo"]]'


class Offer:
    @tool
    async def ping(self, api, agent) -> str:
        """Answer."""
        return "pong"


async def test_an_agent_that_never_reaches_the_bridge_is_not_done(session):
    async with session(Offer()) as turn:
        assert (await turn(["say", "I have no such tool."])).outcome == "bridge_failed"


async def test_only_a_call_that_is_the_bridges_own_skips_the_chain(session, tmp_path):
    asks = [
        {"toolCallId": "1", "title": "mcp__treadle__ping"},
        {"toolCallId": "2", "title": "treadle_ping; touch x"},
        {"toolCallId": "3", "title": "treadle_ping", "kind": "execute"},
    ]
    async with session(Offer()) as turn:
        await turn(*(["ask", ask] for ask in asks))
    assert [call["callId"] for call in records(tmp_path / "run", "tool.call")] == ["2", "3"]


@pytest.mark.parametrize(
    ("options", "message"), [({"flags": ["--v2"]}, "speaks ACP 2"), ({"bridge": "http"}, "over HTTP")]
)
async def test_an_unfit_agent_fails_the_spawn(session, options, message):
    async with session(Offer(), **options) as turn:
        with pytest.raises(SpawnError, match=message):
            await turn()


async def test_a_command_that_never_answers_fails_the_spawn_and_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr("treadle.backends.acp.conversation.START_TIMEOUT", 0.2)
    sleeper = Sleeper()
    async with Engine(run_dir=tmp_path, backend=Acp(name="mute", command=str(sleeper).split())) as engine:
        with pytest.raises(SpawnError, match="mute had opened no ACP session"):
            await engine.api.agent.spawn("Hello.", cwd=tmp_path)
        assert not sleeper.count()


def test_an_agent_with_its_own_tools_is_refused_where_it_would_run_outside_its_container():
    sandbox = Sandbox(container=ContainerSpec(name="box", mounts={}))
    with pytest.raises(SetupError, match="cannot run in a container"):
        Acp(name="small", command=[sys.executable]).check(None, {}, sandbox)


async def test_an_agent_that_cannot_load_a_session_is_not_started_afresh(session):
    async with session(flags=["--forgetful"]) as turn:
        await turn(["say", "I remember."], ["exit", 1])
        done = await turn(["say", "hello"])
    assert done.outcome == "error" and "cannot carry" in done.reason


async def test_a_conversation_is_not_loaded_in_another_folder(tmp_path, slot):
    backend = Acp(name="small", command=[sys.executable, "-IS", AGENT])
    async with Engine([], run_dir=tmp_path / "run", backend=backend) as engine:
        agents = engine.api.agent
        earlier = await agents.spawn("Hello.", cwd=slot)
        await agents.wait(earlier.id)
        await agents.close(earlier.id)
        with pytest.raises(SpawnError, match=f"only in {slot}"):
            await agents.spawn("Again.", cwd=tmp_path, resume_from=earlier.id)
        later = await agents.spawn("Again.", cwd=slot, resume_from=earlier.id)
        assert (await agents.wait(later.id)).answer == "Again."


def script(prompt):
    yield


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Acp(name="x", command=["sh"], tools="engine"), "no way to turn"),
        (lambda: Acp(name="x", command="goose acp"), r"\['goose', 'acp'\]"),
        (lambda: Acp(name="x", command=[]), "empty"),
        (lambda: Gemini(bridge="sockets"), "Did you mean 'socket'"),
        (lambda: Opencode(pass_env=["KEY"]), 'need tools = "own"'),
        (lambda: Acp(name="x", command=["sh"]).check(script, {}, None), "no model or script"),
        (lambda: Gemini().check(script, {"PATH": ""}, None), "npm install"),
        (lambda: Gemini(command=["sh"]).check(None, {}, None), "GEMINI_API_KEY"),
        (lambda: Opencode(command=["sh"]).check("sonnet", {}, None), "PROVIDER/MODEL"),
    ],
)
def test_what_cannot_be_honoured_is_refused(make, message):
    with pytest.raises(SetupError, match=message):
        make()


@pytest.mark.parametrize(
    ("methods", "named", "used"), [(["key"], None, "key"), (["web", "key"], "key", "key")]
)
async def test_an_agent_that_wants_a_sign_in_gets_it(session, methods, named, used):
    async with session(flags=[f"--auth={id}" for id in methods], auth_method=named) as turn:
        assert (await turn(["say_sign_in"])).answer == used


@pytest.mark.parametrize("named", [None, "kye"])
async def test_among_several_ways_to_sign_in_none_is_guessed(session, named):
    async with session(flags=["--auth=web", "--auth=key"], auth_method=named) as turn:
        with pytest.raises(SpawnError, match="auth_method to one of: web, key"):
            await turn()


async def test_a_compaction_is_one_event_and_its_reminder_follows(session, tmp_path):
    updates = [("1", "in_progress"), ("1", "completed"), ("1", "completed"), ("2", "failed")]
    async with session(reminding("Mind the loom.")) as turn:
        done = await turn(*(["compact", *update] for update in updates))
    assert done.answer == "Mind the loom."
    assert [record["summary"] for record in records(tmp_path / "run", "agent.compact")] == ["So far."]
    assert records(tmp_path / "run", "session.read")[0]["text"] == "Mind the loom."


async def test_a_refusal_is_named_with_what_the_agent_said(session):
    async with session() as turn:
        done = await turn(["say", "Not the sheep."], ["result", {"stopReason": "refusal"}])
    assert done.error.kind == "refusal" and "Not the sheep." in done.reason
