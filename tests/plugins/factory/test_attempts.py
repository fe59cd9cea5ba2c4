"""The way of a task, from the queue to its end."""

from math import inf

from support import until
from support.factory_agent import work
from treadle import Engine, Usage, Verdict, on
from treadle.testing import Call, Fail, Hang, Say
from treadle_plugins import Brakes, Gate, TaskAdd, TaskEnd, TaskMerge, TaskStart


class Witness:
    def __init__(self):
        self.starts, self.ends = [], []

    @on(TaskStart)
    async def start(self, api, e, next):
        self.starts.append((e.task_id, e.attempt))

    @on(TaskEnd)
    async def end(self, api, e, next):
        self.ends.append((e.task_id, e.state, e.commit))


async def test_a_task_is_tried_again_with_what_went_wrong_then_parked_and_holds_those_after_it(shop):
    shop.add(bad="echo BROKEN >> bad", asking="ask")
    shop.add(later="test -e bad && touch later", after=["bad"])
    witness = Witness()

    def script(prompt):
        if prompt == "ask":
            yield Call("Write", file_path="draft", content="so far\n")
            yield Call("ask_user", question="Which colour?")
        elif "You asked: Which colour?\nThe answer: blue" in prompt:
            yield Call("Bash", command="echo blue >> draft")
        elif "The operator says: empty it" in prompt:
            yield Call("Bash", command=": > bad")
        else:
            yield from work(prompt)

    async with shop.running(script, witness, slots=1):
        await until(lambda: len(witness.ends) == 2)
        tasks = shop.tasks()
        assert [(task["state"], task["attempts"]) for task in tasks.values()] == [
            ("parked", 2),
            ("parked", 0),
            ("queued", 0),
        ]
        assert "bad:BROKEN" in shop.prompts("bad")[1]
        assert shop.git("show", f"{tasks['bad']['ref']}:bad") == "BROKEN\nBROKEN"
        assert "Which colour?" in tasks["asking"]["reason"]
        assert "Waits for bad, which is parked" in tasks["later"]["reason"]
        await until(lambda: not shop.leftovers(while_running=True))

        await shop.person.answer("asking", "blue")
        await shop.person.answer("bad", "empty it")
        await until(lambda: len(witness.ends) == 5)

    assert (shop.repo / "draft").read_text() == "so far\nblue\n"
    assert shop.files() == {"base.txt", "bad", "draft", "later"}
    assert set(witness.ends[2:]) == {(name, "merged", task["commit"]) for name, task in shop.tasks().items()}
    assert witness.starts[:3] == [("bad", 1), ("bad", 2), ("asking", 1)]


async def test_plugins_review_work_and_agents_file_it(shop):
    shop.add(first="first")

    class Strict:
        @on(TaskMerge)
        async def review(self, api, e, next):
            diff = await api.process.run(["git", "diff", e.base, "HEAD"], slot=e.slot)
            return Verdict(deny="Say please.") if "+rude" in diff.stdout else await next(e)

    def script(prompt):
        if prompt.startswith("first"):
            for _ in range(11):
                filed.append((yield Call("file_task", text="cp note copy")))
            yield Call("Write", file_path="note", content="please\n" if "Say please." in prompt else "rude\n")
        else:
            yield from work(prompt)

    filed = []
    await shop.drain(script, Strict())

    first, follow_up = shop.landed()
    assert filed[:10] == filed[11:21] == [f"Filed as {follow_up}."] * 10
    assert "may file no more" in filed[10]
    assert (shop.repo / "copy").read_text() == "please\n"
    assert shop.tasks()[first]["attempts"] == 2


async def test_a_task_is_denied_with_no_factory_and_queued_with_one(shop):
    async with Engine(run_dir=shop.root / "run") as engine:
        added = await engine.api.emit(TaskAdd(text="Work."))
    assert (added.task_id, "No factory" in added.deny) == (None, True)

    class Early:
        @on("session.start")
        async def file(self, api, e, next):
            results.append(await api.emit(TaskAdd(text="Work.")))
            results.append(await api.emit(TaskAdd(text="Work.", after=["nobody"])))

    results = []
    async with shop.factory(work, Early()):
        assert (results[0].task_id, results[0].deny) == ("t1", None)
        assert "nobody" in results[1].deny
    assert shop.states() == {"t1": "queued"}


async def test_cancel_ends_a_running_agent_and_pause_lets_the_other_finish(shop):
    flag = shop.root / "go"
    shop.add(
        doomed="touch kept # hang", slow=f"until [ -e {flag} ]; do sleep 0.1; done; touch slow", last="true"
    )

    async with shop.running():
        await until(lambda: shop.records("tool.result") and len(shop.records("tool.call")) == 2)
        await shop.person.pause()
        await shop.person.cancel("doomed")
        await until(lambda: shop.tasks()["doomed"]["ref"])
        flag.touch()
        await until(lambda: shop.states()["slow"] == "merged")

    tasks = shop.tasks()
    assert shop.states() == {"doomed": "cancelled", "slow": "merged", "last": "queued"}
    assert "kept" in shop.files(tasks["doomed"]["ref"])
    assert [r["outcome"] for r in shop.records("turn.complete")] == ["aborted", "done"]
    assert "treadle resume" in tasks["last"]["reason"]


async def test_an_attempt_that_outlasts_its_timeout_fails(shop):
    shop.add(endless="wait")

    def script(prompt):
        yield Hang()

    tasks = await shop.drain(script, timeout=1, attempts=1)

    assert tasks["endless"]["state"] == "parked"
    assert "timeout of 1 s" in tasks["endless"]["reason"]


async def test_the_clock_stands_still_for_an_attempt_that_waits_behind_anothers_gate(shop):
    shop.add(a="true", b="true")
    gate = Gate(commands=["case $PWD in */gate-*) ;; *) until rm go; do sleep 0.05; done;; esac"])

    async with shop.running(gate=gate) as factory:

        def stopped():
            attempts = factory._loop.attempts.running.values() if factory._loop else ()
            return [a for a in attempts if a.runs and a.runs[0].awaits_gate and a.scope.deadline == inf]

        await until(stopped)
        (second,) = stopped()
        (first,) = (a for a in factory._loop.attempts.running.values() if a is not second)
        assert first.scope.deadline < inf
        (first.runs[0].slot.path / "go").touch()
        await until(lambda: not second.runs[0].awaits_gate)
        assert second.scope.deadline < inf


async def test_a_gate_that_cannot_run_parks_the_task_at_once(shop):
    shop.add(task="touch task")

    tasks = await shop.drain(gate=Gate(commands=["no-such-program"]), allow_red=True)

    assert (tasks["task"]["state"], tasks["task"]["attempts"]) == ("parked", 1)


async def test_backend_errors_hold_or_pause_the_loop_and_use_no_attempts(shop):
    shop.add(task="touch task")
    moves = [Fail(500), Fail(500), Fail(500), Fail(429, retry_after=1.5), Fail(401, "bad key")]

    def script(prompt):
        yield moves.pop(0) if moves else Call("Bash", command="touch task")

    tasks = await shop.drain(script, attempts=1, backoff=1)

    assert (tasks["task"]["state"], tasks["task"]["attempts"]) == ("queued", 0)
    assert "auth error" in tasks["task"]["reason"]
    assert "bad key" in tasks["task"]["reason"]
    assert not moves
    await shop.person.resume()
    tasks = await shop.drain(script, attempts=1)
    assert (tasks["task"]["state"], tasks["task"]["attempts"]) == ("merged", 1)


def costly(prompt):
    yield Usage(cost=0.6)
    yield Say("Nothing to do.")


async def test_max_cost_pauses_the_loop(shop):
    shop.add(a="a", b="b", c="c")

    tasks = await shop.drain(costly, slots=1, max_cost=1)

    assert [(task["state"], task["cost"]) for task in tasks.values()] == [
        ("no-change", 0.6),
        ("no-change", 0.6),
        ("queued", None),
    ]
    assert "$1.2 is spent" in tasks["c"]["reason"]


async def test_a_spent_session_budget_does_not_burn_the_queue(shop):
    shop.add(a="a", b="b")

    tasks = await shop.drain(costly, Brakes(max_session_cost=0.5), slots=1)

    assert [(task["state"], task["attempts"]) for task in tasks.values()] == [("queued", 0)] * 2
