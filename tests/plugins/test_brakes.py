from contextlib import nullcontext

import pytest

from support import until
from support.engines import engine_in
from treadle import SetupError, Stop, ToolResult, Usage, Verdict, on, tool
from treadle.backends import Abilities
from treadle.testing import Call, FakeClock, Hang, Say
from treadle_plugins import Brakes, Channel, Gate


class Tools:
    @tool
    async def act(self, api, agent, how: str, error: str = ""):
        return ToolResult(text=error, is_error=True) if how == "fail" else "fine"

    @on("tool.check")
    async def guard(self, api, e, next):
        return Verdict(deny="forbidden") if e.input.get("how") == "deny" else await next(e)


OK, DENIED, FAILS = Call("act", how="ok"), Call("act", how="deny"), Call("act", how="fail", error="boom")


def playing(*moves):
    def script(prompt):
        for move in moves:  # noqa: UP028 (a tuple's iterator has no `send`)
            yield move

    return script


def costing(*costs):
    return playing(*(move for cost in costs for move in (Usage(cost=cost), OK)))


def failing_test(seconds, count=1, description="Test"):
    command = "head -1 output; sed -i 1d output; exit 1"
    return f"{count} failed in {seconds}s\n", Call("Bash", command=command, description=description)


@pytest.mark.parametrize(
    ("moves", "outcome"),
    [
        ([DENIED, Call("act", how="deny", error="other input"), DENIED], "deny_streak"),
        ([DENIED, DENIED, OK, DENIED, DENIED, FAILS, DENIED], "done"),
        ([FAILS] * 3, "repeated_error"),
        ([FAILS, FAILS, OK, FAILS, FAILS, Call("act", how="fail", error="other"), FAILS], "done"),
        ([OK] * 5, "done"),
    ],
)
async def test_three_alike_in_a_row_end_the_turn_and_a_broken_streak_does_not(treadle, moves, outcome):
    await treadle.start(Tools(), Brakes())
    done = await treadle.run(playing(*moves, Call("Write", file_path="after", content="")))
    assert (done.outcome, (treadle.cwd / "after").exists()) == (outcome, outcome == "done")
    assert {"deny_streak": "forbidden", "repeated_error": "boom", "done": ""}[outcome] in done.reason


@pytest.mark.parametrize(("counts", "outcome"), [((1, 1, 1), "repeated_error"), ((3, 2, 1), "done")])
async def test_a_new_duration_or_description_is_the_same_failure_and_progress_is_not(
    treadle, counts, outcome
):
    lines, calls = zip(
        *(failing_test(f"0.{n}", count, f"Try {n}") for n, count in enumerate(counts)), strict=True
    )
    (treadle.cwd / "output").write_text("".join(lines))
    await treadle.start(Brakes())
    assert (await treadle.run(playing(*calls))).outcome == outcome


async def test_a_streak_belongs_to_one_turn(treadle):
    await treadle.start(Tools(), Brakes())
    first = await treadle.run(playing(DENIED, DENIED, Say("Stuck."), DENIED, DENIED))
    await treadle.api.session.send(first.agent_id, "Again.")
    assert [first.outcome, (await treadle.api.agent.wait(first.agent_id)).outcome] == ["done", "done"]


async def test_zero_turns_a_brake_off(treadle):
    await treadle.start(Tools(), Brakes(deny_streak=0, repeated_error=0, stall_timeout=0))
    assert (await treadle.run(playing(*[DENIED] * 4, *[FAILS] * 4))).outcome == "done"


async def test_an_agent_may_spend_its_budget_and_no_more(treadle):
    await treadle.start(Tools(), Brakes(max_cost=0.3))
    assert (await treadle.run(costing(0.1, 0.2))).outcome == "done"
    over = await treadle.run(costing(0.1, 0.2, 0.01))
    assert (over.outcome, over.reason) == ("over_budget", "The agent has cost $0.31, and its budget is $0.3.")
    assert len(treadle.records("tool.result", agentId=over.agent_id, text="fine")) == 2
    await treadle.api.session.send(over.agent_id, "More.")
    assert (await treadle.api.agent.wait(over.agent_id)).outcome == "over_budget"
    assert len(treadle.records("turn.step", agentId=over.agent_id)) == 3


async def test_a_cost_that_a_cli_names_only_at_the_end_still_counts(treadle):
    await treadle.start(Brakes(max_cost=0.01), Gate(commands=["true"]), backend="claude")
    done = await treadle.run(playing(Usage(output_tokens=20_000), Say("Dear.")), slot=treadle.cwd)
    assert done.outcome == "over_budget" and not treadle.records("gate-start")


async def test_subtasks_spend_their_parents_budget(treadle):
    def script(prompt):
        yield Usage(cost=0.6)
        yield Say("Helped.") if prompt == "Help." else Call("spawn_subtask", prompt="Help.")

    await treadle.start(Brakes(max_cost=1), Channel())
    assert (await treadle.run(script)).outcome == "over_budget"


async def test_the_sessions_budget_stops_every_agent_and_each_later_one(treadle):
    await treadle.start(Tools(), Brakes(max_session_cost=1))
    waiting = await treadle.api.agent.spawn("Wait.", model=playing(Hang()))
    assert (await treadle.run(costing(1))).outcome == "done"
    assert (await treadle.run(costing(0.1))).outcome == "over_budget"
    assert (await treadle.api.agent.wait(waiting.id)).outcome == "over_budget"
    later = await treadle.run(costing(5))
    assert (later.outcome, later.usage.cost) == ("over_budget", None)


async def test_a_budget_that_cannot_work_is_pointed_out(treadle):
    await treadle.start(Brakes(max_cost=1))
    await treadle.run(playing(Usage(output_tokens=5, cost=0.1), Say("Priced.")))
    assert not treadle.records("note")
    await treadle.run(playing(Usage(output_tokens=5), Say("Unpriced.")))
    assert "no known cost" in treadle.records("note")[0]["text"]


async def test_a_silent_model_is_stalled_at_the_timeout_and_not_before(treadle):
    clock = FakeClock()
    await treadle.start(Brakes(stall_timeout=60), clock=clock)
    agent = await treadle.api.agent.spawn("Think.", model=playing(Hang()))
    await until(lambda: agent.silent_since)
    await clock.advance(59)
    assert agent.status == "running" and agent.silent_since
    await clock.advance(6)
    assert (await treadle.api.agent.wait(agent.id)).outcome == "stalled"


@pytest.mark.parametrize("order", [1, -1])
async def test_time_in_a_tool_a_queue_or_a_gate_is_no_silence(treadle, order):
    clock, wait = FakeClock(), "touch in-{0}; until [ -e out-{0} ]; do sleep 0.02; done"
    await treadle.start(
        *[Brakes(stall_timeout=60), Gate(commands=[wait.format("gate")])][::order], clock=clock
    )
    script = playing(Call("Bash", command=wait.format("tool")))
    agents = [await treadle.api.agent.spawn("Work.", model=script, slot=treadle.cwd)]
    for place in ("tool", "gate"):
        await until((treadle.cwd / f"in-{place}").exists)
        if place == "gate":  # this one queues behind the first
            agents.append(await treadle.api.agent.spawn("Work.", slot=treadle.cwd))
            await treadle.until("turn.step", agentId=agents[1].id)
            await until(lambda: agents[1].silent_since is None)
        await clock.advance(200)
        (treadle.cwd / f"out-{place}").touch()
    assert [(await treadle.api.agent.wait(agent.id)).outcome for agent in agents] == ["done", "done"]


@pytest.mark.parametrize(("max_turns", "outcome"), [(3, "max_turns"), (4, "done")])
async def test_max_turns_bounds_the_requests_of_a_turn_with_its_blocks(treadle, max_turns, outcome):
    class BlockOnce:
        @on("agent.stop", stop_hook_active=False)
        async def block(self, api, e, next):
            return Stop(block="Again.")

    await treadle.start(Tools(), BlockOnce())
    done = await treadle.run(playing(OK, Say("One."), OK, Say("Two.")), max_turns=max_turns)
    assert (done.outcome, len(treadle.records("turn.step"))) == (outcome, max_turns)


@pytest.mark.parametrize(
    "options",
    [{"deny_streak": -1}, {"stall_timeout": float("nan")}, {"max_cost": 0}, {"max_session_cost": -1}],
)
async def test_a_limit_that_means_nothing_stops_the_start(treadle, options):
    with pytest.raises(SetupError, match=next(iter(options))):
        await treadle.start(Brakes(**options))


class Batches:
    """A backend whose model asks for three denied calls in each response. The prompt is how many it gives."""

    name = "batches"

    def __init__(self, steps):
        self.backends, self.abilities = [self], Abilities(steps=steps)

    def check(self, model, env, sandbox):
        return ()

    def conversation(self, host):
        self.host = host
        return self

    def connect(self):
        return nullcontext()

    async def reply(self, text):
        for _ in range(int(text)):
            if self.abilities.steps:
                await self.host.step("", Usage())
            for _ in range(3):
                await self.host.call(DENIED.tool, DENIED.input)
        return "I have read the denials."


@pytest.mark.parametrize(
    ("steps", "responses", "outcome"),
    [(True, 2, "done"), (True, 3, "deny_streak"), (False, 1, "deny_streak")],
)
async def test_the_denials_of_one_response_count_once_where_responses_show(
    tmp_path, steps, responses, outcome
):
    async with engine_in(tmp_path, Brakes(), Tools(), Batches(steps), backend="batches") as engine:
        agent = await engine.api.agent.spawn(str(responses))
        assert (await engine.api.agent.wait(agent.id)).outcome == outcome
