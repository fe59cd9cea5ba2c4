"""`builtin` through the providers' real clients. The suite for all backends covers the rest."""

import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import anyio
import pytest

from support import records
from treadle import Engine, SetupError, SpawnError, Usage, on
from treadle.backends import models
from treadle.backends.script import Player
from treadle.backends.stub import messages, openai
from treadle.backends.stub.dialect import as_json
from treadle.backends.stub.server import serve
from treadle.testing import Call, Fail, Say

KEY = "dummy-key-of-the-session"
MODELS = {"anthropic": "claude-sonnet-5-5", "openai": "gpt-4o", "ollama": "loom:7b"}
both_clients = pytest.mark.parametrize("provider", ["anthropic", "openai"])


@dataclass
class Api:
    """A provider's dialect that keeps its requests, and can refuse some or spoil its answers."""

    provider: str
    refusals: list = field(default_factory=list)
    spoil: tuple = (b"", b"")
    requests: list = field(default_factory=list)

    def __post_init__(self):
        self.dialect = messages if self.provider == "anthropic" else openai
        self.fail = self.dialect.fail

    def read(self, request):
        self.requests.append(request)
        return self.refusals.pop() if self.refusals else self.dialect.read(request)

    def answer(self, request, move, usage):
        response = self.dialect.answer(request, move, usage)
        return replace(response, body=response.body.replace(*self.spoil))

    @asynccontextmanager
    async def engine(self, script, folder, *plugins, **env):
        async with serve(Player(script, folder), self) as url:
            name = self.provider.upper()
            env = {f"{name}_BASE_URL": url, f"{name}_API_KEY": KEY} | env
            model = f"{self.provider}:{MODELS[self.provider]}"
            async with Engine(plugins, run_dir=folder / "run", cwd=folder, model=model, env=env) as engine:
                yield engine.api

    async def turn(self, script, folder, prompt="Work.", **env):
        async with self.engine(script, folder, **env) as api:
            return await turn(api, prompt, instructions="Be brief.")


async def turn(api, prompt="Work.", **options):
    return await api.agent.wait((await api.agent.spawn(prompt, **options)).id)


def answers(prompt):
    yield Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=2000)
    yield Say(f"The key is {KEY}.")


@pytest.mark.parametrize("provider", MODELS)
async def test_a_request_has_the_sessions_key_and_the_prompt_and_is_priced(provider, tmp_path, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "dummy-key-of-the-process")
    (tmp_path / "AGENTS.md").write_text("Mind the loom.")
    api = Api(provider)
    done = await api.turn(answers, tmp_path, prompt="")
    (request,) = api.requests
    assert "(no content)" in str(request.body["messages"]), "an API refuses a request with no message"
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


@both_clients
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
        ("anthropic", (b'"stop_reason":"tool_use"', b'"stop_reason":null')),
        ("openai", (b'"finish_reason":"tool_calls"', b'"finish_reason":null')),
    ],
)
async def test_an_answer_that_is_cut_short_is_an_error_that_runs_nothing(provider, spoil, tmp_path):
    def script(prompt):
        yield Usage(output_tokens=9)
        yield Call("Write", file_path="half", content="")

    done = await Api(provider, spoil=spoil).turn(script, tmp_path)
    assert (done.outcome, (tmp_path / "half").exists()) == ("error", False)
    if not spoil[1].endswith(b"null"):
        assert (done.error.kind, done.usage.output_tokens) == ("context", 9)


@both_clients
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
