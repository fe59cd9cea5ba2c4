"""`builtin` through the providers' real clients. The suite for all backends covers the rest."""

import json
import shutil
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
import pytest

from support import records
from support.providers import APIS, KEY, MODELS, Api, turn
from treadle import Builtin, SetupError, SpawnError, Stop, Usage, on
from treadle.backends import models
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub import openai
from treadle.backends.scripted.stub.dialect import as_json
from treadle.backends.scripted.stub.server import serve
from treadle.testing import Call, Fail, Say

TOO_LONG = b'{"reason":"max_output_tokens"}'
every_api = pytest.mark.parametrize("provider", APIS)
both_clients = pytest.mark.parametrize("provider", ["anthropic", "openai"])


def answers(prompt):
    yield Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=2000)
    yield Say(f"The key is {KEY}.")


@pytest.mark.parametrize("provider", MODELS)
async def test_a_request_has_the_sessions_key_and_the_prompt_and_is_priced(provider, tmp_path, monkeypatch):
    monkeypatch.setenv(f"{provider.partition('-')[0].upper()}_API_KEY", "dummy-key-of-the-process")
    (tmp_path / "AGENTS.md").write_text("Mind the loom.")
    api = Api(provider)
    done = await api.turn(answers, tmp_path, prompt="")
    (request,) = api.requests
    assert "(no content)" in str(request.body), "an API refuses a request with no message"
    assert KEY in str(request.headers) and "of-the-process" not in str(request.headers)
    assert KEY not in (tmp_path / "run" / "log.jsonl").read_text()
    assert all(text in str(request.body) for text in ("Be brief.", "Mind the loom.", str(tmp_path)))
    assert ("cache_control" in str(request.body)) == (provider == "anthropic")
    assert replace(done.usage, cost=None) == Usage(
        input_tokens=1000, output_tokens=100, cache_read_tokens=2000
    )
    if provider == "ollama":
        assert (request.path, done.usage.cost) == ("/v1/chat/completions", None)
    elif provider == "openai":  # $2.50, $10 and $1.25 for a million
        assert done.usage.cost == pytest.approx(0.0025 + 0.001 + 0.0025)
    else:
        assert 0.001 < done.usage.cost < 0.01


@both_clients
async def test_a_key_that_the_session_unsets_is_never_sent(provider, tmp_path, monkeypatch):
    names = [f"{provider.upper()}_API_KEY", "ANTHROPIC_AUTH_TOKEN"]
    for name in names:
        monkeypatch.setenv(name, "dummy-key-of-the-process")
    api = Api(provider)
    assert (await api.turn(answers, tmp_path, **dict.fromkeys(names))).outcome == "done"
    assert "of-the-process" not in str(api.requests[0].headers)


@every_api
async def test_a_passing_fault_is_retried_four_times_and_no_more(provider, tmp_path):
    busy = replace(as_json({}, 503), headers={"retry-after-ms": "1"})
    for refusals, outcome in ((4, "done"), (5, "error")):
        api = Api(provider, refusals=[busy] * refusals)
        done = await api.turn(answers, tmp_path)
        assert (done.outcome, len(api.requests)) == (outcome, 5)
    assert (done.error.kind, done.error.status) == ("crash", 503)


@both_clients
async def test_a_full_context_a_rate_limit_and_an_empty_account_are_told_apart(provider, tmp_path):
    full = {
        "anthropic": "prompt is too long: 210000 tokens > 200000 maximum",
        "openai": "This model's maximum context length is 128000 tokens.",
    }

    def script(prompt):
        yield Fail(400, full[provider])
        yield Fail(429, retry_after=3600)
        yield Fail(402, "pay up")
        yield Fail(400, "no such field")

    async with Api(provider).engine(script, tmp_path) as api:
        turns = [await turn(api, f"Task {number}.") for number in range(4)]
    assert [done.error.kind for done in turns] == ["context", "rate_limit", "auth", "crash"]
    assert turns[0].reason.startswith("The model's context is full.") and "no such field" in turns[3].reason
    assert turns[1].error.retry_at > datetime.now(UTC) + timedelta(minutes=30)


@pytest.mark.parametrize(
    ("provider", "spoil"),
    [
        ("anthropic", (b'"stop_reason":"tool_use"', b'"stop_reason":"max_tokens"')),
        ("openai", (b'"finish_reason":"tool_calls"', b'"finish_reason":"length"')),
        (
            "openai-responses",
            (b'"status":"completed","output"', b'"incomplete_details":%b,"output"' % TOO_LONG),
        ),
        ("anthropic", (b'"stop_reason":"tool_use"', b'"stop_reason":null')),
        ("openai", (b'"finish_reason":"tool_calls"', b'"finish_reason":null')),
        ("openai-responses", (b'"status":"completed","output"', b'"output":[],"status":null,"x":null,"y"')),
    ],
)
async def test_an_answer_that_is_cut_short_is_an_error_that_runs_nothing(provider, spoil, tmp_path):
    def script(prompt):
        yield Usage(output_tokens=9)
        yield Call("Write", file_path="half", content="")

    done = await Api(provider, spoil=spoil).turn(script, tmp_path)
    assert (done.outcome, (tmp_path / "half").exists()) == ("error", False)
    if b"null" not in spoil[1]:
        assert (done.error.kind, done.usage.output_tokens) == ("context", 9)


@every_api
async def test_a_history_that_a_crash_left_in_a_call_and_torn_goes_on(provider, tmp_path):
    class Quit:
        @on("tool.call")
        async def quit(self, api, e, next):
            await api.agent.abort(e.agent_id)
            return await next(e)

    def script(prompt):
        yield Say((yield Call("Bash", command="true")))

    server = Api(provider)
    async with server.engine(script, tmp_path, Quit()) as api:
        earlier = (await turn(api, "Remember teal \ud83d.")).agent_id
        history = tmp_path / "run" / "agents" / earlier / "home" / "messages.jsonl"
        whole = history.read_text()
        history.write_text(whole + '{"parts": [')
        later = await turn(api, "Go on.", resume_from=earlier)
        assert "may or may not have run" in later.answer and later.answer.endswith("Go on.")
        assert (await turn(api, "And on.", resume_from=later.agent_id)).outcome == "done"
        assert "Remember teal" in str(server.requests[-1].body)

        for text, complaint in (
            (whole.replace('"format":1', '"format":2'), "newer"),
            (whole + "[\n", "damaged"),
        ):
            history.write_text(text)
            with pytest.raises(SpawnError, match=complaint):
                await turn(api, resume_from=earlier)
            assert history.read_text() == text
    assert not records(tmp_path / "run", "backend.error")


@every_api
@pytest.mark.parametrize("writer", ["anthropic", "openai"])
async def test_a_conversation_of_the_first_release_goes_on(provider, writer, tmp_path):
    server = Api(provider)
    async with server.engine(answers, tmp_path) as api:
        earlier = (await turn(api)).agent_id
        stored = Path(__file__).parents[2] / "data" / "conversations" / f"0.1.0-{writer}.jsonl"
        shutil.copy(stored, tmp_path / "run" / "agents" / earlier / "home" / "messages.jsonl")
        assert (await turn(api, "Another.", resume_from=earlier)).outcome == "done"
    sent = json.dumps(server.requests[-1].body)
    assert all(text in sent for text in ("Name a colour.", "echo teal", "Another."))
    assert '" "' not in sent, "Anthropic refuses a text that is only white space"


@pytest.mark.parametrize(
    ("model", "url", "api"),
    [
        ("openai:gpt-6.2-sol", "", "responses"),
        ("openai:gpt-6.2-sol", "https://eu.api.openai.com/v1/", "responses"),
        ("openai:gpt-6.2-sol", "https://api.openai.com.example/v1", "chat"),
        ("openai:loom", "http://127.0.0.1:1/v1", "chat"),
        ("openai-responses:loom", "http://127.0.0.1:1/v1", "responses"),
    ],
)
def test_only_openais_own_address_gets_the_responses_api_unasked(model, url, api):
    assert models.locate(model, {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": url}).api == api


async def test_openai_is_told_to_store_nothing_and_to_hand_the_reasoning_back(tmp_path):
    server = Api("openai-responses")
    await server.turn(answers, tmp_path)
    (request,) = server.requests
    assert (request.body["store"], request.body["include"]) == (False, ["reasoning.encrypted_content"])


@pytest.mark.parametrize(
    ("provider", "field"),
    [
        ("anthropic", "max_tokens"),
        ("openai", "max_completion_tokens"),
        ("openai-responses", "max_output_tokens"),
        ("ollama", "max_tokens"),
    ],
)
async def test_the_limit_on_output_reaches_each_api_under_its_own_name(provider, field, tmp_path):
    server = Api(provider, backend=Builtin(max_output_tokens=777))
    await server.turn(answers, tmp_path)
    assert server.requests[0].body[field] == 777


@pytest.mark.parametrize("options", [{"max_output_tokens": 0}, {"context_tokens": 128}])
def test_a_limit_that_nothing_fits_is_refused(options):
    with pytest.raises(SetupError, match=f"{next(iter(options))} must be"):
        Builtin(**options)


@pytest.mark.parametrize(
    ("moves", "outcome", "told"),
    [([], "gave_up", True), ([], "done", False), ([Call("Bash", command="true")], "gave_up", False)],
)
async def test_the_operator_hears_of_a_turn_that_failed_with_no_call(moves, outcome, told, tmp_path):
    class Judge:
        @on("agent.stop")
        async def judge(self, api, e, next):
            return await next(e) if outcome == "done" else Stop(outcome=outcome)

    def script(prompt):
        for move in moves:  # noqa: UP028 (a list cannot be sent to)
            yield move

    await Api("openai").turn(script, tmp_path, Judge())
    assert any("never called a tool" in note["text"] for note in records(tmp_path / "run", "note")) == told


async def test_the_slow_imports_stay_off_the_event_loops_thread(tmp_path):
    program = """
import asyncio, sys, threading, treadle

class Spy:
    def find_spec(self, name, path, target=None):
        if name.startswith(("pydantic_ai.", "openai.")):
            threads.add(threading.current_thread() is threading.main_thread())

async def main():
    async with treadle.Engine(run_dir="run", model="ollama:loom") as engine:
        await engine.api.agent.spawn("Never asked.")
        print(threads)
        engine.api.session.end()

threads = set()
sys.meta_path.insert(0, Spy())
asyncio.run(main())
"""
    async with serve(Player(answers, tmp_path), openai) as url:
        done = await anyio.run_process(
            [sys.executable, "-c", program], cwd=tmp_path, env={"OLLAMA_BASE_URL": url}
        )
    assert done.stdout == b"{False}\n"


@pytest.mark.parametrize(
    ("model", "env", "complaint"),
    [
        ("sonnet", {}, "PROVIDER:NAME"),
        ("openai:", {}, "PROVIDER:NAME"),
        ("antropic:claude", {}, "Did you mean 'anthropic'"),
        ("anthropic:claude", {"ANTHROPIC_API_KEY": " "}, "set ANTHROPIC_API_KEY"),
        ("openai:gpt", {"ANTHROPIC_API_KEY": KEY}, "set OPENAI_API_KEY"),
        ("ollama:loom", {"OLLAMA_BASE_URL": "localhost:1"}, "must start with http"),
    ],
)
def test_a_model_that_cannot_be_asked_is_refused_with_the_remedy(model, env, complaint):
    with pytest.raises(SetupError, match=complaint):
        models.check(model, env)


def test_only_a_paid_api_gets_a_note_on_billing():
    assert "billed" in models.check("anthropic:claude", {"ANTHROPIC_AUTH_TOKEN": KEY})[0]
    assert not models.check("ollama:loom:7b", {})
