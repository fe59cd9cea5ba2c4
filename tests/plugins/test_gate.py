import shutil

import anyio
import pytest

from support import until
from support.guarded import Yard, write
from treadle import Completed, SetupError, Stop, on
from treadle.testing import Say
from treadle_plugins import Gate, GateResult, GateRun, SlotGuard


@pytest.fixture
def yard(tmp_path):
    return Yard(tmp_path)


class Worker:
    """A model that edits a file before each stop, and keeps the blocks that it reads."""

    def __init__(self):
        self.blocks = []

    def __call__(self, prompt):
        while True:
            yield write("work", str(len(self.blocks)))
            self.blocks.append((yield Say("Done.")))


async def finish(yard, *plugins, **spawn):
    worker = Worker()
    async with yard.engine(*plugins) as engine:
        agent = await engine.api.agent.spawn("Work.", model=worker, **{"slot": yard.slot, **spawn})
        return await engine.api.agent.wait(agent.id), worker.blocks


def results(yard):
    return [record["result"] for record in yard.records("gate-end")]


async def test_a_gate_that_always_fails_blocks_three_times_a_turn_and_the_work_is_kept(yard):
    worker = Worker()
    async with yard.engine(Gate(commands=["exit 1"])) as engine:
        agent = await engine.api.agent.spawn("Work.", slot=yard.slot, model=worker)
        done = await engine.api.agent.wait(agent.id)
        assert (done.outcome, len(worker.blocks)) == ("gate_failed", 3)
        assert "`exit 1` ended with exit code 1" in done.reason
        assert (yard.slot / "work").read_text() == "3"
        await engine.api.session.send(agent.id, "Try again.")
        assert (await engine.api.agent.wait(agent.id)).outcome == "gate_failed"
    assert [record["stopHookActive"] for record in yard.records("gate-start")] == [
        False,
        True,
        True,
        True,
    ] * 2


async def test_a_gate_that_fails_twice_really_runs_three_times_in_order_and_in_the_slot(yard):
    commands = ["echo first >> runs", "grep -q 2 work", "echo last >> runs"]
    done, blocks = await finish(yard, SlotGuard(sandbox="none"), Gate(commands=commands), cwd=yard.main)
    assert (done.outcome, len(blocks), results(yard)) == ("done", 2, ["fail", "fail", "pass"])
    assert (yard.slot / "runs").read_text().split() == ["first", "first", "first", "last"]


async def test_a_block_shows_the_command_its_code_and_the_last_150_lines_of_both_streams(yard):
    command = "seq 400 >&2; echo LAST; exit 2"
    _, (block,) = await finish(yard, Gate(commands=[command], max_blocks=1))
    head, *tail = block.split("\n")
    assert f"`{command}` ended with exit code 2" in head
    assert tail == [*map(str, range(252, 401)), "LAST"]
    record = yard.records("gate-end")[0]
    assert (record["plugin"], record["command"], record["exitCode"]) == ("gate", command, 2)
    assert record["output"] == "\n".join(tail)


@pytest.mark.parametrize("command", ["no-such-program", "./work", "if then", "echo 'open"])
async def test_a_gate_that_cannot_run_is_unknown_at_once_and_not_the_agents_fault(yard, command):
    done, blocks = await finish(yard, Gate(commands=["true", command, "touch later"]))
    assert (done.outcome, blocks, results(yard)) == ("gate_unknown", [], ["unknown"])
    assert command in done.reason
    assert not (yard.slot / "later").exists()


@pytest.mark.parametrize("trouble", ["slot-gone", "hook-raises", "hook-answers-nothing", "wrapper-raises"])
async def test_whatever_stops_the_gate_from_running_is_never_a_pass(yard, trouble):
    class Trouble:
        @on(GateRun)
        async def wrap(self, api, e, next):
            if trouble == "wrapper-raises":
                raise RuntimeError("broken")
            if trouble == "slot-gone":
                shutil.rmtree(yard.slot)
            return await next(e)

        @on("process.run")
        async def run(self, api, e, next):
            if trouble == "hook-raises":
                raise RuntimeError("broken")
            return Completed() if trouble == "hook-answers-nothing" else await next(e)

    done, blocks = await finish(yard, Trouble(), Gate(commands=["true"]))
    assert (done.outcome, blocks) == ("gate_unknown", [])
    assert "exit code None" not in done.reason


@pytest.mark.parametrize(
    ("command", "timeout", "says"),
    [("trap 'exit 0' TERM; sleep 600 & wait", 0.2, "timed out after 0.2 s"), ("kill -9 $$", 600, "code -9")],
)
async def test_a_timeout_or_a_signal_is_a_failure(yard, command, timeout, says):
    done, (block,) = await finish(yard, Gate(commands=[command], timeout=timeout, max_blocks=1))
    assert done.outcome == "gate_failed"
    assert says in block


async def test_only_an_agent_that_owns_its_slot_and_wants_to_finish_is_gated(yard):
    class Asks:
        @on("agent.stop", answer="Which?")
        async def ask(self, api, e, next):
            return Stop(outcome="needs_user")

    def says(text):
        def script(prompt):
            yield Say(text)

        return script

    (yard.slot / "part").mkdir()
    async with yard.engine(Gate(commands=["false"], max_blocks=0), Asks()) as engine:

        async def outcome(text="Done.", **spawn):
            agent = await engine.api.agent.spawn("Work.", model=says(text), **spawn)
            return agent.id, (await engine.api.agent.wait(agent.id)).outcome

        parent, asked = await outcome("Which?", slot=yard.slot)
        assert asked == "needs_user"
        for spawn in ({}, {"slot": yard.slot, "read_only": True}, {"parent_id": parent}):
            assert (await outcome(**spawn))[1] == "done"
        assert results(yard) == []
        assert "does not check an agent that has no slot" in yard.records("note")[0]["text"]
        assert (await outcome(parent_id=parent, slot=yard.slot / "part"))[1] == "gate_failed"


@pytest.mark.parametrize("concurrency", [1, 2])
async def test_gates_take_turns_in_order_and_each_has_its_own_timeout(yard, concurrency):
    timeouts = {}

    class Watch:
        @on("process.run")
        async def note(self, api, e, next):
            timeouts[e.slot.name] = e.timeout
            return await next(e)

    gate = Gate(commands=["until [ -e ../go ]; do sleep 0.01; done"], concurrency=concurrency, timeout=1000)
    async with yard.engine(Watch(), gate) as engine, anyio.create_task_group() as group:
        for name in "abcd":
            (yard.slot / name).mkdir()
            group.start_soon(engine.api.emit, GateRun(slot=yard.slot / name, agent_id=name))
        await until(lambda: len(timeouts) >= concurrency)
        await anyio.sleep(0.1)
        assert len(yard.records("gate-start")) == concurrency
        (yard.slot / "go").touch()
    assert [record["agentId"] for record in yard.records("gate-start")] == list("abcd")
    assert results(yard) == ["pass"] * 4
    (last,) = (r for r in yard.records("gate-end") if r["agentId"] == "d")  # gates may end in any order
    assert last["waitSecs"] >= 0.1
    assert timeouts["d"] >= 1000 - last["secs"] - 0.001  # none of the wait was taken from it


async def test_a_gate_outlasts_the_budget_of_its_hooks_and_the_agent_is_not_silent_meanwhile(yard):
    class Hasty(Gate):
        @on("agent.stop", budget=1)
        async def hold(self, api, e, next):
            return await super().hold(api, e, next)

        @on(GateRun, budget=1)
        async def run(self, api, e, next):
            return await super().run(api, e, next)

    async with yard.engine(Hasty(commands=["sleep 1.3"])) as engine:
        agent = await engine.api.agent.spawn("Work.", slot=yard.slot, model=Worker())
        await until(lambda: yard.records("gate-start"))
        assert engine.api.agent.get(agent.id).silent_since is None
        assert (await engine.api.agent.wait(agent.id)).outcome == "done"


async def test_an_abort_ends_the_gate_on_the_record_and_frees_the_queue(yard):
    async with yard.engine(Gate(commands=["[ ! -e work ] || sleep 600"])) as engine:
        agent = await engine.api.agent.spawn("Work.", slot=yard.slot, model=Worker())
        await until(lambda: yard.records("gate-start"))
        await engine.api.agent.abort(agent.id)
        assert (await engine.api.agent.wait(agent.id)).outcome == "aborted"
        assert (await engine.api.emit(GateRun(slot=yard.other))).result == "pass"
    assert results(yard) == ["unknown", "pass"]


@pytest.mark.parametrize(("beneath", "command"), [("fail", "true"), ("pass", "false")])
async def test_a_plugin_beneath_can_turn_work_down_but_cannot_pass_it(yard, beneath, command):
    class Beneath:
        @on(GateRun)
        async def answer(self, api, e, next):
            return GateResult(result=beneath)

    done, _ = await finish(yard, Gate(commands=[command], max_blocks=0), Beneath())
    assert done.outcome == "gate_failed"


async def test_with_no_gate_loaded_the_answer_is_unknown(yard):
    async with yard.engine() as engine:
        assert await engine.api.emit(GateRun(slot=yard.slot)) == GateResult(result="unknown")


@pytest.mark.parametrize(
    "options",
    [
        {"commands": []},
        {"commands": [" "]},
        {"commands": "true"},
        {"concurrency": 0},
        {"timeout": 0},
        {"max_blocks": -1},
    ],
)
async def test_a_gate_that_could_hold_nothing_refuses_the_start(yard, options):
    with pytest.raises(SetupError, match=next(iter(options))):
        async with yard.engine(Gate(**{"commands": ["true"], **options})):
            pass


async def test_a_gate_that_hangs_twice_ends_the_turn(yard):
    done, blocks = await finish(yard, Gate(commands=["sleep 600"], timeout=0.2))
    assert (done.outcome, len(blocks)) == ("gate_failed", 1)
