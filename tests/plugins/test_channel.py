import pytest

from support import until
from support.processes import Sleeper
from treadle import Answer, SetupError, Verdict, on
from treadle.testing import Call, Fail, Say
from treadle_plugins import Channel, Gate, Todo

either_order = pytest.mark.parametrize("order", [1, -1], ids=["channel outside", "channel inside"])


class Person:
    @on("user.ask", question="Which colour?")
    async def answer(self, api, e, next):
        return Answer(text="teal")

    @on("user.ask", question="Crash?")
    async def crash(self, api, e, next):
        raise RuntimeError("the line is dead")


async def test_progress_a_summary_and_an_answered_question_are_recorded(treadle):
    def script(prompt):
        yield Call("record_progress", message="half way")
        assert "empty" in (yield Call("ask_user", question=" "))
        colour = yield Call("ask_user", question="Which colour?")
        yield Call("report_summary", summary=f"painted it {colour}")

    await treadle.start(Channel(), Person())
    done = await treadle.run(script)
    assert done.outcome == "done"
    assert treadle.records("record_progress", plugin="channel", agentId=done.agent_id, message="half way")
    assert treadle.records("report_summary", summary="painted it teal")
    assert [r["answer"] for r in treadle.records("ask_user")] == ["teal"]


@either_order
async def test_an_unanswered_question_runs_no_gate_and_a_send_resumes_the_agent(treadle, order):
    def script(prompt):
        yield Call("todo", add=["paint"])
        assert "End your turn" in (yield Call("ask_user", question="Which wall?"))
        yield Call("ask_user", question="Which wall?")
        yield Call("ask_user", question="Which colour?")  # an answer to another question settles nothing
        wall = yield Say("Waiting.")
        yield Call("Write", file_path="wall", content=wall)
        yield Call("todo", done=[1])

    await treadle.start(*[Channel(), Gate(commands=["grep north wall"]), Todo()][::order], Person())
    asked = await treadle.run(script, slot=treadle.cwd)
    assert (asked.outcome, asked.reason) == ("needs_user", "Which wall?")
    assert not treadle.records("gate-start") and not treadle.records("turn.block")
    await treadle.api.session.send(asked.agent_id, "north")
    assert (await treadle.api.agent.wait(asked.agent_id)).outcome == "done"
    assert [r["result"] for r in treadle.records("gate-end")] == ["pass"]


async def test_a_question_whose_asking_crashes_is_not_lost(treadle):
    def script(prompt):
        yield Call("ask_user", question="Crash?")

    treadle.expect_error("hook.error")
    treadle.expect_error("tool.error")
    await treadle.start(Channel(), Person())
    done = await treadle.run(script)
    assert (done.outcome, done.reason) == ("needs_user", "Crash?")


@either_order
async def test_the_gate_waits_for_subtasks_and_the_parent_reads_how_they_ended(treadle, order):
    class Release:
        @on("agent.stop", answer="Handed over.")
        async def release(self, api, e, next):
            (e.cwd / "stopped").touch()
            return await next(e)

    def script(prompt):
        if prompt == "Write late.":
            yield Call("Bash", command="until [ -e stopped ]; do sleep 0.02; done; sleep 0.2; touch late")
            yield Say("It is written.")
        elif prompt == "Break.":
            yield Fail(500, "out of order")
        else:
            writer = yield Call("spawn_subtask", prompt="Write late.")
            breaker = yield Call("spawn_subtask", prompt="Break.")
            report = yield Say("Handed over.")
            assert f"{writer} ended as done.\nIt is written." in report
            assert f"{breaker} ended as error.\nHTTP 500: out of order" in report
            yield Say("Read.")

    await treadle.start(Release(), *[Channel(), Gate(commands=["test -e late"])][::order])
    done = await treadle.run(script, slot=treadle.cwd)
    assert (done.outcome, done.answer) == ("done", "Read.")
    assert [(r["agentId"], r["result"]) for r in treadle.records("gate-end")] == [(done.agent_id, "pass")]


async def test_no_subtask_outlives_its_parents_failed_turn_and_the_next_turn_hears_of_it(treadle):
    sleeper = Sleeper()

    class Hold:
        @on("tool.call", tool="record_progress")
        async def hold(self, api, e, next):
            await until(sleeper.count)
            return await next(e)

    def script(prompt):
        if prompt == "Sleep.":
            yield Call("Bash", command=str(sleeper))
            return
        yield Call("spawn_subtask", prompt="Sleep.")
        yield Call("record_progress", message="started")
        yield Fail(500)
        yield Say((yield Say("Back.")))

    await treadle.start(Channel(), Hold())
    failed = await treadle.run(script)
    assert (failed.outcome, sleeper.count()) == ("error", 0)
    await treadle.api.session.send(failed.agent_id, "Go on.")
    assert "ended as aborted" in (await treadle.api.agent.wait(failed.agent_id)).answer


async def test_subtasks_are_bounded_in_number_and_depth_and_keep_their_parents_limits(treadle):
    class Picky:
        @on("agent.spawn", prompt="Refused.")
        async def refuse(self, api, e, next):
            return Verdict(deny="not that one")

    def script(prompt):
        if prompt == "Help.":
            assert "cannot start subtasks" in (yield Call("spawn_subtask", prompt="Help."))
            return
        assert "is empty" in (yield Call("spawn_subtask", prompt=" "))
        assert "not that one" in (yield Call("spawn_subtask", prompt="Refused."))
        yield Call("spawn_subtask", prompt="Help.")
        assert "2 subtasks a turn" in (yield Call("spawn_subtask", prompt="Help."))

    await treadle.start(Channel(max_subtasks=2), Picky())
    limits = {"max_turns": 9, "instructions": "Be kind.", "read_only": True, "slot": treadle.cwd}
    assert (await treadle.run(script, **limits)).outcome == "done"
    parent, child = treadle.api.agent.list()
    assert {name: getattr(child, name) for name in limits} == limits
    assert treadle.records("spawn_subtask", agentId=parent.id, childId=child.id)


async def test_a_subtask_is_no_way_round_the_tools_that_a_type_forbids(treadle):
    (treadle.cwd / "agents").mkdir()
    (treadle.cwd / "agents" / "reader.md").write_text("---\ndisallowedTools: Write\n---\nRead.")
    (treadle.cwd / "crew.py").write_text("events = []")

    def script(prompt):
        if prompt == "Write.":
            yield Call("Write", file_path="file", content="")
        else:
            yield Call("spawn_subtask", prompt="Write.")

    await treadle.start(Channel(), "./crew.py")
    await treadle.run(script, type="crew:reader")
    assert treadle.records("tool.result", tool="Write", deny="This agent may not use Write.")


async def test_a_negative_limit_stops_the_start(treadle):
    with pytest.raises(SetupError, match="max_subtasks"):
        await treadle.start(Channel(max_subtasks=-1))
