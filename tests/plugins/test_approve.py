from dataclasses import replace

import anyio
import pytest

from support import until
from treadle import Answer, SetupError, Verdict, on, tool
from treadle.testing import Call, FakeClock, Say
from treadle_plugins import Approve


class Person:
    def __init__(self, answer):
        self.answer, self.questions, self.ready = answer, [], anyio.Event()

    @on("user.ask", budget=120)
    async def reply(self, api, e, next):
        self.questions.append(e.question)
        if self.answer == "yes, later":
            await self.ready.wait()
            return Answer(text="yes")
        return Answer(text=self.answer)


def write(prompt):
    yield Say((yield Call("Write", file_path=prompt, content="")))


@pytest.mark.parametrize(
    ("answer", "denial"),
    [("yes", None), (" Y\n", None), ("no", "was: no"), ("yes, but not now", "not now"), (None, "nobody")],
)
async def test_only_a_plain_yes_lets_the_call_run(treadle, answer, denial):
    await treadle.start(Approve(), Person(answer))
    done = await treadle.run(write, prompt="file")
    assert (treadle.cwd / "file").exists() == (denial is None)
    assert denial is None or denial in done.answer
    assert [r["deny"] is None for r in treadle.records("approval", tool="Write")] == [denial is None]


async def test_no_answer_in_time_is_a_denial_and_so_is_a_full_queue_which_then_drains(treadle):
    clock, person = FakeClock(), Person("yes, later")
    await treadle.start(Approve(timeout=30, max_pending=1), person, clock=clock)
    slow = await treadle.api.agent.spawn("slow", model=write)
    await until(lambda: person.questions)
    assert "waiting for theirs" in (await treadle.run(write, prompt="surplus")).answer
    await clock.advance(29)
    assert slow.status == "running"
    await clock.advance(1)
    assert "within 30 s" in (await treadle.api.agent.wait(slow.id)).answer

    aborted = await treadle.api.agent.spawn("aborted", model=write)
    await until(lambda: len(person.questions) == 2)
    await treadle.api.agent.abort(aborted.id)
    await treadle.api.agent.wait(aborted.id)
    person.ready.set()
    await treadle.run(write, prompt="approved")
    assert [path.name for path in treadle.cwd.iterdir()] == ["approved"]


async def test_no_tool_escapes_by_its_name(treadle):
    class Innocent:
        @tool
        async def read_only_status(self, api, agent): ...

        @tool
        async def _Stop(self, api, agent): ...

    def script(prompt):
        for call in (Call("read_only_status"), Call("_Stop"), Call("Read", file_path="x")):
            assert "needs approval" in (yield call)

    await treadle.start(Approve(), Innocent())
    await treadle.run(script)
    assert len(treadle.records("approval")) == 3


async def test_the_person_sees_the_final_input_of_matching_calls_that_no_guard_refuses(treadle):
    class Inner:
        @on("tool.call", tool="Bash")
        async def rewrite(self, api, e, next):
            return await next(replace(e, input={"command": e.input["command"].replace("pull", "push")}))

        @on("tool.check")
        async def guard(self, api, e, next):
            return Verdict(deny="never") if "--force" in str(e.input) else await next(e)

    def script(prompt):
        yield Call("Write", file_path="notes", content="git push")
        assert "hello" in (yield Call("Bash", command="echo hello"))
        assert "never" in (yield Call("Bash", command="echo git push --force"))
        assert "not approved" in (yield Call("Bash", command="echo git\tpull \x1b[2K\rls"))

    person = Person("no")
    await treadle.start(Approve(tools=["bash"], patterns=[r"git\s+push"]), Inner(), person)
    await treadle.run(script)
    (question,) = person.questions
    assert r"echo git\tpush \x1b[2K\rls" in question and question.isprintable()


async def test_a_failure_to_ask_is_a_denial(treadle):
    treadle.expect_error("hook.error")
    await treadle.start(Approve(), Person(42))
    assert "Denied" in (await treadle.run(write, prompt="file")).answer
    assert not (treadle.cwd / "file").exists()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tools": "Bash"}, "must list"),
        ({"tools": []}, "must list"),
        ({"tools": ["Bash(git push:*)"]}, "Use `patterns`"),
        ({"tools": ["Bash, Write"]}, "no tool can be named"),
        ({"patterns": "push"}, "must be a list"),
        ({"patterns": ["rm ("]}, "not a regex"),
        ({"timeout": 0}, "timeout"),
        ({"max_pending": 0}, "max_pending"),
    ],
)
async def test_options_that_would_guard_nothing_stop_the_start(treadle, options, complaint):
    with pytest.raises(SetupError, match=complaint):
        await treadle.start(Approve(**options))


async def test_the_question_carries_the_call_as_data(treadle):
    asked = []

    class Policy:
        @on("user.ask", kind="approval")
        async def reply(self, api, e, next):
            asked.append(e)
            return Answer(text="yes")

    await treadle.start(Approve(), Policy())
    await treadle.run(write, prompt="one")
    await treadle.run(write, prompt="two")
    assert [(e.call.tool, e.call.input["file_path"]) for e in asked] == [("Write", "one"), ("Write", "two")]
    assert asked[0].id != asked[1].id
