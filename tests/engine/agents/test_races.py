"""Sends, aborts and closes that meet each other and slow hooks."""

import asyncio
from dataclasses import replace

import pytest

from support import records
from support.engines import engine_in, hook, one_turn, writes
from treadle import SpawnDenied, SpawnError
from treadle.testing import Call


async def test_an_abort_during_a_resume_stops_it(tmp_path):
    @hook("agent.spawn", resume=True)
    async def slow(api, e, next):
        await api.agent.abort(e.agent_id)
        return await next(e)

    async with engine_in(tmp_path, slow) as engine:
        agent = await engine.api.agent.spawn("go")
        await engine.idle()
        assert "aborted" in (await engine.api.session.send(agent.id, "again")).deny


async def test_a_child_does_not_start_once_its_parent_is_closed(tmp_path):
    @hook("agent.spawn", prompt="child")
    async def slow(api, e, next):
        await api.agent.close(e.parent_id)
        return await next(e)

    async with engine_in(tmp_path, slow) as engine:
        parent = await engine.api.agent.spawn("go")
        with pytest.raises(SpawnError, match="parent was aborted"):
            await engine.api.agent.spawn("child", parent_id=parent.id)


async def test_agents_whose_hooks_close_each_other_both_close(tmp_path):
    together = asyncio.Barrier(2)

    @hook("turn.complete")
    async def first_wins(api, e, next):
        await together.wait()
        for other in api.agent.list():
            if other.id != e.agent_id:
                await api.agent.close(other.id)

    async with engine_in(tmp_path, first_wins) as engine:
        for prompt in "ab":
            await engine.api.agent.spawn(prompt)
        await engine.idle()
    assert records(tmp_path, "hook.error") == []


async def test_a_message_that_max_turns_shuts_out_gets_a_turn_of_its_own(tmp_path):
    @hook("turn.step", text="go")
    async def sends(api, e, next):
        await api.session.send(e.agent_id, "psst")

    assert (await one_turn(tmp_path, sends, max_turns=1)).answer == "psst"


async def test_a_tool_that_ran_is_never_logged_as_denied(tmp_path):
    @hook("tool.call")
    async def brake(api, e, next):
        result = await next(e)
        await api.agent.abort(e.agent_id)
        await asyncio.sleep(0.01)
        return result

    await one_turn(tmp_path, brake, model=writes("f"))
    (record,) = records(tmp_path, "tool.result")
    assert (tmp_path / "f").exists() and (record["deny"], record["isError"]) == (None, True)


@pytest.mark.parametrize("notice", ["turn.start", "turn.step"])
async def test_a_notice_reaches_the_plugins_beneath_one_that_aborts(tmp_path, notice):
    seen = []

    @hook(notice)
    async def brake(api, e, next):
        await api.agent.abort(e.agent_id)
        await asyncio.sleep(0)

    @hook(notice)
    async def meter(api, e, next):
        seen.append(e)

    assert (await one_turn(tmp_path, brake, meter)).outcome == "aborted"
    assert len(seen) == 1


async def test_a_hook_cannot_pass_a_spawn_off_as_a_resume(tmp_path):
    @hook("agent.spawn")
    async def forges(api, e, next):
        return await next(replace(e, resume=True))

    with pytest.raises(SpawnDenied, match="resume cannot be rewritten"):
        await one_turn(tmp_path, forges)


async def test_a_read_only_agent_with_no_sandbox_gets_no_shell(tmp_path):
    def script(prompt):
        yield Call("Bash", command="touch f")

    await one_turn(tmp_path, model=script, read_only=True)
    assert not (tmp_path / "f").exists()


async def test_a_message_must_be_text(tmp_path):
    async with engine_in(tmp_path) as engine:
        agent = await engine.api.agent.spawn("go")
        with pytest.raises(TypeError, match="text must be text"):
            await engine.api.session.send(agent.id, None)


async def test_a_message_to_an_agent_that_is_closing_is_not_taken_as_delivered(tmp_path):
    sent = []

    @hook("turn.start")
    async def closes(api, e, next):
        await api.agent.close(e.agent_id)

    @hook("turn.complete")
    async def sends(api, e, next):
        sent.append(await api.session.send(e.agent_id, "late"))

    await one_turn(tmp_path, closes, sends)
    assert [(one.delivered, "is closed" in one.deny) for one in sent] == [(False, True)]


async def test_no_agent_starts_once_the_session_has_ended(tmp_path):
    async with engine_in(tmp_path) as engine:
        api = engine.api
    with pytest.raises(SpawnError, match="session has ended"):
        await api.agent.spawn("go")
