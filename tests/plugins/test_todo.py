import pytest

from treadle import SetupError
from treadle.testing import Call, Say
from treadle_plugins import Gate, Todo


async def test_a_finish_is_blocked_by_the_open_items_alone_until_they_are_done(treadle):
    def script(prompt):
        listed = yield Call("todo", add=["dye", "warp\nthe loom", "weave"], done=[1])
        assert listed == "1. [x] dye\n2. [ ] warp the loom\n3. [ ] weave"
        block = yield Say("Done.")
        assert block.endswith(":\n2. [ ] warp the loom\n3. [ ] weave")
        yield Call("todo", done=[2, 3])
        yield Say("Really done.")

    await treadle.start(Todo())
    done = await treadle.run(script)
    assert (done.outcome, done.answer, len(treadle.records("turn.block"))) == ("done", "Really done.", 1)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("command", "outcome"), [("true", "done"), ("false", "gate_failed")])
async def test_once_its_blocks_are_spent_the_gate_alone_decides(treadle, order, command, outcome):
    def script(prompt):
        yield Call("todo", add=["never"])

    await treadle.start(*[Todo(max_blocks=2), Gate(commands=[command], max_blocks=1)][::order])
    assert (await treadle.run(script, slot=treadle.cwd)).outcome == outcome


async def test_each_turn_has_its_blocks_and_each_agent_its_list_which_outlasts_the_run(treadle):
    def script(prompt):
        yield Call("todo", add=["never"])

    await treadle.start(Todo(max_blocks=2))
    first = await treadle.run(script)
    await treadle.api.session.send(first.agent_id, "Again.")
    await treadle.api.agent.wait(first.agent_id)
    await treadle.run()
    await treadle.stop()
    await treadle.start(Todo(max_blocks=2))
    await treadle.run(resume_from=first.agent_id)
    assert [r["blocked"] for r in treadle.records("todo-open", items=["never"])] == [True, True, False] * 3


async def test_a_bad_call_changes_nothing(treadle):
    def script(prompt):
        for number in (0, -1, 2):
            assert f"no item {number}" in (yield Call("todo", add=["one"], done=[number]))
        assert "empty" in (yield Call("todo", add=["one", " "]))
        assert "Bad input" in (yield Call("todo", add="one"))
        yield Say((yield Call("todo")))

    await treadle.start(Todo())
    assert (await treadle.run(script)).answer == "The list is empty."


async def test_a_negative_budget_stops_the_start(treadle):
    with pytest.raises(SetupError, match="max_blocks"):
        await treadle.start(Todo(max_blocks=-1))
