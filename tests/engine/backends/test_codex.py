"""What is particular to Codex. The real CLI runs against a script on loopback."""

import json
import os
import signal
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from support import need, records, until
from support.command import environment
from support.engines import engine_in, hook, writes
from support.factory import Shop
from support.factory_agent import work
from treadle import Codex, Reminder, SetupError, SpawnError, Tool, ToolResult, Usage, load_backend
from treadle._tools import workbench
from treadle.backends.codex import home
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub import responses
from treadle.backends.scripted.stub.server import serve
from treadle.testing import Call, Fail, Hang, Refuse, Say

KEY = "a-dummy-key-for-loopback"


@pytest.fixture(autouse=True)
def codex():
    return need("codex")


def says_ok(prompt):
    while True:
        yield Say("ok")


@asynccontextmanager
async def named(folder, script=says_ok, *plugins, backend="codex"):
    """An engine that takes models by name, with their API on loopback. Gives its `api` and the requests."""
    requests = []

    async def watch(request, move, usage):
        requests.append(request)

    async with serve(Player(script, folder), responses, watch=watch) as url:
        env = dict.fromkeys(os.environ) | environment(folder, OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY=KEY)
        async with engine_in(folder, *plugins, backend=backend, model=None, env=env) as engine:
            yield engine.api, requests


async def finished(api, prompt="Go.", **options):
    agent = await api.agent.spawn(prompt, **options)
    done = await api.agent.wait(agent.id)
    await api.agent.close(agent.id)
    return done


async def answer_to(api, agent, text):
    await api.session.send(agent.id, text)
    return await api.agent.wait(agent.id)


@pytest.mark.parametrize(("refusals", "outcome"), [(2, "done"), (3, "error")])
async def test_a_refusal_is_no_finish(tmp_path, refusals, outcome):
    def script(prompt):
        for _ in range(refusals):
            yield Refuse("That would hurt the sheep.")
        yield Say("Sheared gently.")

    async with named(tmp_path, script) as (api, _):
        done = await finished(api)
    assert (done.outcome, done.answer == "Sheared gently.") == (outcome, outcome == "done")


def tools_in(request):
    """Every tool that the request offers, in whichever of the API's places, with its text and parameters."""

    def flat(tools):
        for tool in tools:
            yield from flat(tool["tools"]) if tool["type"] == "namespace" else [tool]

    holders = [request.body, *request.body["input"]]
    return {
        tool.get("name", tool["type"]): (
            tool.get("description"),
            {*tool.get("parameters", {}).get("properties", ())},
        )
        for holder in holders
        for tool in flat(holder.get("tools") or ())
    }


@pytest.mark.timeout(900)
async def test_each_bundled_model_is_offered_just_the_engines_tools_also_after_a_resume(tmp_path, codex):
    home.write_settings(tmp_path, home.QUIET)
    listing = subprocess.run(
        [codex, "debug", "models", "--bundled"],
        env=environment(tmp_path, CODEX_HOME=tmp_path),
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    models = [*(model["slug"] for model in json.loads(listing.stdout)["models"]), "not-a-bundled-model"]
    assert {"gpt-5.5", "gpt-6.2-sol"} < set(models)

    async with named(tmp_path) as (api, requests):
        for model in models:
            first = await finished(api, f"Begin, {model}.", model=model)
            await finished(api, "Go on.", model=model, resume_from=first.agent_id)

    ours = {spec.name: (spec.description, {*spec.schema["properties"]}) for spec in workbench.specs()}
    offered = [(request.body["model"], tools_in(request)) for request in requests]
    assert offered == [(model, ours) for model in models for _ in range(2)]


async def test_an_agent_that_carries_a_conversation_on_has_its_own_tools_and_leaves_the_first_alone(tmp_path):
    async with named(tmp_path) as (api, requests):
        first = await finished(api, "First.", allowed_tools=["Read"])
        stored = {file: file.read_bytes() for file in (tmp_path / "agents").rglob("*.jsonl")}
        second = await finished(api, "Second.", resume_from=first.agent_id, allowed_tools=["Bash", "Read"])
        await finished(api, "Third.", resume_from=second.agent_id)

    assert [sorted(tools_in(request)) for request in requests] == [
        ["Read"],
        ["Bash", "Read"],
        ["Bash", "Read"],
    ]
    assert all(text in json.dumps(requests[2].body) for text in ("First.", "Second.", "Third."))
    assert stored and all(file.read_bytes() == content for file, content in stored.items())


async def test_a_named_model_gets_the_key_the_effort_and_only_our_instructions(tmp_path):
    (tmp_path / "AGENTS.md").write_text("Mind the gap.")
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text('developer_instructions = "Planted."')

    def script(prompt):
        yield Usage(input_tokens=1000, output_tokens=100)
        yield Say(KEY)

    async with named(tmp_path, script, backend=Codex(effort="high")) as (api, requests):
        done = await finished(api, model="gpt-5.5")

    (request,) = requests
    sent = json.dumps(request.body)
    assert (request.headers["authorization"], request.body["reasoning"]["effort"]) == (
        f"Bearer {KEY}",
        "high",
    )
    assert (sent.count("Mind the gap."), sent.count("Planted.")) == (1, 0)
    assert (
        not records(tmp_path, "note")
        and done.usage.cost > 0
        and KEY not in (tmp_path / "log.jsonl").read_text()
    )


async def test_each_error_has_its_kind(tmp_path):
    kinds = [
        (Fail(403), "auth"),
        (Fail(429, "You exceeded your current quota", code="insufficient_quota"), "auth"),
        (Fail(404, "No such model", code="model_not_found"), "model"),
        (Fail(400, "Too long", code="context_length_exceeded"), "context"),
        (Fail(400, "Too long", code="context_length_exceeded", midstream=True), "context"),
        (Fail(429, "Slow down", code="rate_limit_exceeded", midstream=True), "rate_limit"),
        (Fail(400, "No", code="cyber_policy"), "refusal"),
        (Fail(500), "crash"),
    ]
    found = []
    for move, _ in kinds:

        def script(prompt, move=move):
            yield move

        async with engine_in(tmp_path, backend="codex", model=script) as engine:
            found.append((move, (await finished(engine.api)).error.kind))
    assert found == kinds


async def test_a_compaction_is_an_event_whose_reminder_is_read_and_whose_tokens_count_once(tmp_path):
    read = []

    def script(prompt):
        yield Usage(input_tokens=900_000)
        yield Call("Bash", command="true")
        yield Usage(input_tokens=50, output_tokens=5)
        yield Say("The summary.")
        read.append((yield Call("Bash", command="true")))

    @hook("agent.compact")
    async def remind(api, e, next):
        return Reminder(text="Remember the milk.")

    async with engine_in(tmp_path, remind, backend="codex", model=script) as engine:
        done = await finished(engine.api)

    assert (done.outcome, done.usage) == ("done", Usage(input_tokens=900_050, output_tokens=5))
    assert [record["usage"]["input_tokens"] for record in records(tmp_path, "agent.compact")] == [50]
    assert "Remember the milk." in read[0] and len(records(tmp_path, "turn.step")) == 3


async def test_a_request_whose_call_is_aborted_is_still_counted(tmp_path):
    def script(prompt):
        yield Usage(input_tokens=70)
        yield Call("Bash", command="true")

    @hook("tool.call")
    async def abort(api, e, next):
        await api.agent.abort(e.agent_id)
        return await next(e)

    async with engine_in(tmp_path, abort, backend="codex", model=script) as engine:
        done = await finished(engine.api)
    assert (done.outcome, done.usage.input_tokens) == ("aborted", 70)


async def test_a_tool_whose_name_codex_would_refuse_is_called_by_its_true_one(tmp_path):
    async def run(agent, input):
        return ToolResult(text="found")

    def script(prompt):
        yield Say((yield Call("mcp__notes__find")))

    async with engine_in(tmp_path, backend="codex", model=script) as engine:
        engine.api.offer(
            Tool(name="mcp__notes__find", description="Find.", schema={"type": "object"}, run=run)
        )
        assert (await finished(engine.api)).answer == "found"
    assert records(tmp_path, "tool.result")[0]["tool"] == "mcp__notes__find"


async def test_odd_text_reaches_the_model_or_fails_one_turn(tmp_path):
    async with engine_in(tmp_path, backend="codex") as engine:
        agent = await engine.api.agent.spawn("half a pair: \ud83d")
        turns = [await engine.api.agent.wait(agent.id)]
        turns += [await answer_to(engine.api, agent, text) for text in ("", "x" * 2_000_000, "/model $skill")]
    assert [turn.outcome for turn in turns] == ["done", "done", "error", "done"]
    assert (turns[0].answer, turns[3].answer) == ("half a pair: ?", "/model $skill")
    assert "exceeds" in turns[2].reason


async def test_a_cli_that_is_killed_fails_its_turn_and_the_next_goes_on(tmp_path, codex):
    asked, pid = [], tmp_path / "pid"

    def script(prompt):
        asked.append((yield Say("ok")))
        yield Hang()
        yield Say("back")

    backend = Codex(command=["sh", "-c", f'echo $$ > {pid}; exec "$@"', "sh", codex])
    async with engine_in(tmp_path, backend=backend, model=script) as engine:
        agent = await engine.api.agent.spawn("Go.")
        await engine.api.agent.wait(agent.id)
        await engine.api.session.send(agent.id, "Hang.")
        await until(lambda: asked)
        started = int(pid.read_text())
        children = Path(f"/proc/{started}/task/{started}/children").read_text().split()
        os.kill(int(children[0]) if children else started, signal.SIGKILL)
        killed = await engine.api.agent.wait(agent.id)
        again = await answer_to(engine.api, agent, "Again.")
    assert (killed.outcome, killed.error.kind, again.answer) == ("error", "crash", "back")


def altered(codex, script):
    """The real CLI, with its output changed by sed."""
    return Codex(command=["sh", "-c", f'"$@" | sed -u "{script}"', "sh", codex])


async def test_a_tool_of_its_own_ends_the_turn(tmp_path, codex):
    backend = altered(codex, "s/dynamicToolCall/commandExecution/")
    async with engine_in(tmp_path, backend=backend, model=writes("file")) as engine:
        done = await finished(engine.api)
    assert done.outcome == "error" and "a tool of its own" in done.reason


async def test_another_version_is_named_to_the_operator(tmp_path, codex):
    async with engine_in(tmp_path, backend=altered(codex, "s,treadle/0,treadle/9,")) as engine:
        await finished(engine.api)
    assert "This is not Codex" in records(tmp_path, "note")[0]["text"]


async def test_a_program_that_is_not_codex_fails_the_spawn_with_its_words(tmp_path):
    backend = Codex(command=["sh", "-c", "echo no such command >&2; exit 2"])
    async with engine_in(tmp_path, backend=backend) as engine:
        with pytest.raises(SpawnError, match="no such command"):
            await engine.api.agent.spawn("Go.")


@pytest.mark.parametrize(
    ("options", "env", "complaint"),
    [
        ({}, {}, "set OPENAI_API_KEY"),
        ({}, {"OPENAI_BASE_URL": "example.invalid"}, "must start with http"),
        ({"command": ["no-such-codex"]}, {}, "npm install -g @openai/codex"),
        ({"command": []}, {}, "a list of words"),
        ({"tools": "own"}, {}, "unknown option"),
    ],
)
def test_what_cannot_work_is_refused_before_the_cli_starts(options, env, complaint):
    with pytest.raises(SetupError, match=complaint):
        load_backend("codex", options).check("gpt-5.5", {"PATH": os.environ["PATH"], **env}, None)


async def test_a_factory_task_merges(tmp_path):
    shop = Shop(tmp_path)
    shop.add(a="echo made > a", fields={"backend": "codex"})
    assert (await shop.drain(work))["a"]["state"] == "merged"
    assert (shop.git("show", "main:a"), shop.records("agent.spawn")[0]["backend"]) == ("made", "codex")
