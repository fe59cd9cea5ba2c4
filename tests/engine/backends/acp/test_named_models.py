"""The way that a real model takes, with a dummy key and a script at the provider's address."""

import json
import os
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from support import need, records
from support.engines import reminding
from treadle import Engine, Usage, Verdict, on, tool
from treadle.backends import Gemini, Opencode
from treadle.backends.scripted.script import Call, Player, Say
from treadle.backends.scripted.stub import gemini, openai
from treadle.backends.scripted.stub.server import serve
from treadle_plugins import SlotGuard


def gemini_at(url, folder):
    return (
        Gemini(tools="own"),
        "gemini-2.5-pro",
        {"GEMINI_API_KEY": "dummy-key", "GOOGLE_GEMINI_BASE_URL": url},
    )


def opencode_at(url, folder):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "env": ["LOCAL_API_KEY"],
        "options": {"baseURL": url},
        "models": {"large": {"limit": {"context": 100_000, "output": 1000}}},
    }
    (folder / "config.json").write_text(json.dumps({"provider": {"local": provider}}))
    (folder / "models.json").write_text("{}")
    env = {
        "LOCAL_API_KEY": "dummy-key",
        "OPENCODE_CONFIG": str(folder / "config.json"),
        "OPENCODE_MODELS_PATH": str(folder / "models.json"),
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    }
    return Opencode(tools="own"), "local/large", env


def like_a_provider(dialect):
    """It numbers the calls of each response from 0. Gemini's also puts a call before the denied one."""

    def answer(request, move, usage):
        response = dialect.answer(request, move, usage)
        body = re.sub(rb'"call_\w+"', b'"call_0"', response.body)
        body = body.replace(b'"functionCall":{', b'"functionCall":{"id":"call_0",')
        if "touch denied" in str(getattr(move, "input", "")):
            first = {"functionCall": {"name": move.tool, "args": {"command": "echo $((6 * 7))"}}}
            body = body.replace(b'"parts":[', b'"parts":[%b,' % json.dumps(first).encode())
        return replace(response, body=body)

    return SimpleNamespace(read=dialect.read, answer=answer)


class Guard:
    @tool
    async def ping(self, api, agent) -> str:
        """Answer."""
        return "pong dummy-key"

    @on("tool.check", tool="Bash")
    async def check(self, api, e, next):
        return Verdict(deny="not that") if "denied" in e.input["command"] else await next(e)


@pytest.mark.parametrize(
    ("dialect", "point", "ping", "shell"),
    [
        (gemini, gemini_at, "mcp_treadle_ping", "run_shell_command"),
        (openai, opencode_at, "treadle_ping", "bash"),
    ],
    ids=["gemini", "opencode"],
)
async def test_a_provider_gets_the_key_the_instructions_and_the_history_and_may_repeat_an_id(
    dialect, point, ping, shell, tmp_path
):
    slot, home, requests = tmp_path / "slot", tmp_path / "home", []
    slot.mkdir()
    home.mkdir()
    (slot / "CLAUDE.md").write_text("Indent with tabs.")

    def script(prompt):
        yield Call(ping)
        yield Usage(input_tokens=100)
        refusal = yield Call(shell, command="touch denied")
        yield Call(shell, command="touch a")
        yield Call(shell, command="touch b")
        yield Say(refusal)

    async def watch(request, move, usage):
        requests.append(request)

    async with serve(Player(script, tmp_path), like_a_provider(dialect), watch=watch) as url:
        backend, model, env = point(url, tmp_path)
        need(backend.name), need("bwrap")
        env = {**dict.fromkeys(os.environ), "PATH": os.environ["PATH"], "HOME": str(home), **env}
        plugins = [Guard(), SlotGuard(sandbox="bwrap")]
        async with Engine(plugins, run_dir=tmp_path / "run", backend=backend, model=model, env=env) as engine:
            agent = await engine.api.agent.spawn(
                "Remember teal.", slot=slot, instructions="Be brief.", allowed_tools=["Bash", "ping"]
            )
            done = await engine.api.agent.wait(agent.id)
            await engine.api.session.send(agent.id, "Again.")  # after a command, this is a new process
            await engine.api.agent.wait(agent.id)

    assert (done.outcome, done.usage.input_tokens) == ("done", 100), done
    assert "not that" in done.answer and "touch denied" in done.answer
    assert sorted(path.name for path in slot.iterdir()) == ["CLAUDE.md", "a", "b"]
    assert ("ended. 42" in done.answer) == (dialect is gemini) and "pong" not in done.answer
    tools = [call["tool"] for call in records(tmp_path / "run", "tool.call")]
    assert tools == ["ping", *["Bash"] * (4 if dialect is gemini else 3)]
    assert "dummy-key" not in (tmp_path / "run/log.jsonl").read_text()

    request = requests[-1]
    assert model.rpartition("/")[2] in request.path + request.body.get("model", "")
    assert any("dummy-key" in value for value in request.headers.values())
    for text in ("Indent with tabs.", "Be brief.", "Remember teal.", "touch b", "Again."):
        assert text in str(request.body)
    tools = [
        f["name"] for t in request.body["tools"] for f in t.get("functionDeclarations") or [t["function"]]
    ]
    assert set(tools) == {ping, shell}


async def test_opencodes_compaction_is_an_event_and_its_reminder_follows_the_next_call(tmp_path):
    def script(prompt):
        yield Usage(input_tokens=99_500)
        yield Call("treadle_ping")
        yield Say("A summary.")
        yield Say((yield Call("treadle_ping")))

    need("opencode")
    (tmp_path / "home").mkdir()
    async with serve(Player(script, tmp_path), openai) as url:
        backend, model, env = opencode_at(url, tmp_path)
        env = {**dict.fromkeys(os.environ), "PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), **env}
        options = {
            "run_dir": tmp_path / "run",
            "cwd": tmp_path,
            "backend": backend,
            "model": model,
            "env": env,
        }
        async with Engine([Guard(), reminding("Mind the loom.")], **options) as engine:
            done = await engine.api.agent.wait((await engine.api.agent.spawn("Work.")).id)
    assert done.answer.startswith("pong") and done.answer.endswith("Mind the loom."), done
    assert len(records(tmp_path / "run", "agent.compact")) == 1
