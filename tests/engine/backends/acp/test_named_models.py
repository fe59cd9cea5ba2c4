"""The way that a real model takes, with a dummy key and a script at the provider's address."""

import json
import os

import pytest

from support import need
from treadle import Engine
from treadle.backends import Gemini, Opencode
from treadle.backends.script import Player, Say
from treadle.backends.stub import gemini, openai
from treadle.backends.stub.server import serve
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
        "models": {"large": {}},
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


@pytest.mark.parametrize(("dialect", "point"), [(gemini, gemini_at), (openai, opencode_at)])
async def test_the_model_its_key_and_the_instructions_reach_the_provider(dialect, point, tmp_path):
    need("bwrap")
    slot, home, requests = tmp_path / "slot", tmp_path / "home", []
    slot.mkdir()
    home.mkdir()
    (slot / "CLAUDE.md").write_text("Indent with tabs.")

    def script(prompt):
        yield Say("Hello.")

    async def watch(request, move, usage):
        requests.append(request)

    async with serve(Player(script, tmp_path), dialect, watch=watch) as url:
        backend, model, env = point(url, tmp_path)
        need(backend.name)
        env = {**dict.fromkeys(os.environ), "PATH": os.environ["PATH"], "HOME": str(home), **env}
        plugins = [SlotGuard(sandbox="bwrap")]
        async with Engine(plugins, run_dir=tmp_path / "run", backend=backend, model=model, env=env) as engine:
            agent = await engine.api.agent.spawn(
                "Hi.", slot=slot, instructions="Be brief.", allowed_tools=["Read"]
            )
            done = await engine.api.agent.wait(agent.id)

    assert (done.outcome, done.answer) == ("done", "Hello."), done
    (request,) = requests
    assert model.rpartition("/")[2] in request.path + request.body.get("model", "")
    assert any("dummy-key" in value for value in request.headers.values())
    assert "Indent with tabs." in str(request.body) and "Be brief." in str(request.body)
    tools = [
        f["name"] for t in request.body["tools"] for f in t.get("functionDeclarations") or [t["function"]]
    ]
    assert tools in (["read"], ["read_file"])
