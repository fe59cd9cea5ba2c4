"""What `doctor` can know of a model without asking it anything."""

import pytest

from support import records
from support.providers import MODELS, Api, llama_pages, ollama_pages
from treadle.backends.model_checkup import SUGGESTED_MODELS, model_warnings
from treadle.testing import Say


def script(prompt):
    yield Say("Hello.")


async def warnings_of(server, name, folder):
    async with server.served(script, folder) as env:
        found = await model_warnings("builtin", f"{server.provider}:{name}", env)
    assert not server.requests
    return " ".join(found)


@pytest.mark.parametrize(
    ("backend", "model", "successor"),
    [
        ("claude", "claude-3-7-sonnet-20250219", "claude-sonnet-5-5"),
        ("gemini", "gemini-2.5-pro", "gemini-3.8-flash"),
        ("opencode", "openai/gpt-5", "gpt-6.1-sol"),
    ],
)
async def test_a_retired_model_of_a_cli_is_named_with_its_successor(backend, model, successor):
    (warning,) = await model_warnings(backend, model, {})
    assert "retired on 20" in warning and successor in warning


@pytest.mark.parametrize(
    ("provider", "name", "pages", "words"),
    [
        ("openai-responses", "gpt-5", {}, "retired on 2026-12-11"),
        ("openai", "gpt-6.2-sol", {}, "openai-responses:gpt-6.2-sol"),
        ("openai", "loom", llama_pages(64_000, tools=False), "cannot call tools"),
        ("ollama", MODELS["ollama"], ollama_pages(64_000, ["completion"]), "cannot call tools"),
        ("ollama", MODELS["ollama"], ollama_pages(4096), "only 4096 tokens"),
    ],
)
async def test_a_model_that_will_not_work_is_named(provider, name, pages, words, tmp_path):
    assert words in await warnings_of(Api(provider, pages=pages), name, tmp_path)


@pytest.mark.parametrize(
    "pages", [{}, llama_pages(64_000), {"/props": []}, {"/props": {"default_generation_settings": None}}]
)
async def test_a_sound_or_unknown_server_gets_no_warning(pages, tmp_path):
    assert await warnings_of(Api("openai", pages=pages), "loom", tmp_path) == ""


@pytest.mark.parametrize("model", SUGGESTED_MODELS)
async def test_the_models_that_init_proposes_are_current(model, tmp_path):
    provider, _, name = model.replace("openai:", "openai-responses:").partition(":")
    assert await warnings_of(Api(provider), name, tmp_path) == ""


async def test_a_run_says_that_its_server_takes_no_tools(tmp_path):
    await Api("openai", pages=llama_pages(64_000, tools=False)).turn(script, tmp_path)
    (note,) = records(tmp_path / "run", "note")
    assert "cannot call tools" in note["text"]
