"""Spawns that cannot be honoured."""

import json
from dataclasses import replace

import pytest

from support import records
from support.engines import hook, one_turn
from treadle import SpawnError


async def test_one_name_is_not_taken_for_a_list_of_its_letters(tmp_path):
    with pytest.raises(SpawnError, match="allowed_tools is a list of names"):
        await one_turn(tmp_path, allowed_tools="Read")


async def test_a_type_that_a_hook_made_up_gives_no_agent(tmp_path):
    @hook("agent.spawn")
    async def retypes(api, e, next):
        return await next(replace(e, type="mine:reader"))

    with pytest.raises(SpawnError, match="unknown agent type 'mine:reader'"):
        await one_turn(tmp_path, retypes)
    assert not records(tmp_path, "turn.start")


async def test_a_conversation_stays_on_its_backend(tmp_path):
    earlier = await one_turn(tmp_path)
    with pytest.raises(SpawnError, match="on builtin cannot go on with claude"):
        await one_turn(tmp_path, resume_from=earlier.agent_id, backend="claude")


async def test_an_agent_that_a_newer_release_saved_is_not_resumed(tmp_path):
    earlier = await one_turn(tmp_path)
    saved = tmp_path / "agents" / earlier.agent_id / "agent.json"
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"format": 2}))
    with pytest.raises(SpawnError, match="a newer Treadle wrote"):
        await one_turn(tmp_path, resume_from=earlier.agent_id)
