"""A script goes on playing whichever model a hook chooses, and a test can see the choice."""

from dataclasses import replace

import pytest

from support import records
from support.engines import engine_in, hook
from treadle.testing import Say


def choosing(model):
    @hook("agent.spawn")
    async def choose(api, e, next):
        return await next(replace(e, model=model, instructions=f"{e.instructions} Think hard."))

    return choose


def script(prompt):
    yield Say("played")


async def test_under_the_fixture_the_tests_script_runs(treadle):
    await treadle.start(choosing("anthropic:large"))
    assert (await treadle.run(script)).answer == "played"


async def test_a_test_sees_what_the_agent_was_given(treadle):
    (treadle.cwd / "AGENTS.md").write_text("Use tabs.")
    await treadle.start(choosing("anthropic:large"))
    done = await treadle.run(script, prompt="Go.", instructions="Be brief.")
    [given] = treadle.briefings
    assert (given.agent_id, given.model, given.prompt) == (done.agent_id, "anthropic:large", "Go.")
    assert given.instructions == "Be brief. Think hard."
    assert given.system_prompt.startswith(given.instructions) and given.system_prompt.endswith("Use tabs.")


async def test_a_test_sees_the_model_that_a_spawn_named(treadle):
    await treadle.start(script=script)
    assert (await treadle.run(model="openai:small")).answer == "played"
    assert treadle.briefings[0].model == "openai:small"


@pytest.mark.parametrize("model", ["nobody:large", None])
async def test_in_a_scripted_session_no_api_is_asked(tmp_path, model):
    async with engine_in(tmp_path, choosing(model), model=script) as engine:
        agent = await engine.api.agent.spawn("Go.")
        assert (await engine.api.agent.wait(agent.id)).answer == "played"
    [record] = records(tmp_path, "agent.spawn")
    assert (record["model"], record.get("chosenModel"), agent.chosen_model) == ("script:script", model, model)


async def test_a_hook_may_choose_another_script(treadle):
    def other(prompt):
        yield Say("the other")

    await treadle.start(choosing(other))
    assert (await treadle.run(script)).answer == "the other"
