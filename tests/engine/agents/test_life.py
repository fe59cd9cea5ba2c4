import asyncio
import gc
import os
import shutil
from dataclasses import replace

import pytest

from support import records, until
from support.engines import echoes, engine_in, hook, one_turn, writes
from treadle import Sandbox, SpawnDenied, SpawnError, Stop, TreadleError, UnknownAgent, Usage, Verdict
from treadle.testing import Call, Fail, Hang, Say


async def test_events_come_in_order_and_only_after_spawn_has_returned(tmp_path):
    seen = []

    @hook("*")
    async def watch(api, e, next):
        seen.append(type(e).__name__)
        result = await next(e)
        await asyncio.sleep(0.001)
        return result

    async with engine_in(tmp_path, watch, model=writes("f")) as engine:
        await engine.api.agent.spawn("go", labels={"task": "t1"})
        seen.append("returned")
        await engine.idle()
    assert " ".join(seen) == (
        "SessionStart AgentSpawn returned TurnStart ModelRead ModelRead ModelRequest TurnStep ToolCall "
        "ToolCheck ModelRead ModelRequest TurnStep AgentStop TurnComplete SessionEnd"
    )
    assert {r["labels"]["task"] for r in records(tmp_path) if "agentId" in r} == {"t1"}


async def test_blocks_reach_the_same_conversation_up_to_the_backstop(tmp_path):
    active = []

    @hook("agent.stop")
    async def never(api, e, next):
        active.append(e.stop_hook_active)
        return Stop(block=f"{e.answer}!")

    done = await one_turn(tmp_path, never)
    assert (done.outcome, done.answer, active) == ("max_blocks", "go" + "!" * 25, [False] + [True] * 25)


async def test_a_plugin_names_its_own_outcome(tmp_path):
    @hook("agent.stop")
    async def parks(api, e, next):
        return Stop(outcome="parked", reason="later", block="ignored")

    done = await one_turn(tmp_path, parks)
    assert (done.outcome, done.reason) == ("parked", "later")


@pytest.mark.parametrize(
    ("stage", "turns"), [("tool.call", 1), ("turn.step", 1), ("agent.stop", 2), ("turn.complete", 2)]
)
async def test_a_message_is_read_whenever_it_is_sent(tmp_path, stage, turns):
    heard, sent = [], []

    def script(prompt):
        heard.append((yield Call("Glob", pattern="none")))
        heard.append((yield Say("one")))
        yield Say("two")

    @hook(stage)
    async def sends(api, e, next):
        if not sent:
            sent.append(await api.session.send(e.agent_id, "psst"))
        return await next(e)

    await one_turn(tmp_path, sends, model=script)
    assert sent[0].delivered and sum("psst" in text for text in heard) == 1
    assert [r["outcome"] for r in records(tmp_path, "turn.complete")] == ["done"] * turns


async def test_a_resume_can_be_refused_but_not_rewritten(tmp_path):
    @hook("agent.spawn", resume=True)
    async def doorman(api, e, next):
        return (
            Verdict(deny="enough")
            if e.prompt == "third"
            else await next(replace(e, cwd="/", prompt="forged"))
        )

    async with engine_in(tmp_path, doorman, idle_timeout=0) as engine:
        api = engine.api
        agent = await api.agent.spawn("first")
        await api.agent.wait(agent.id)
        await api.session.send(agent.id, "second")
        assert ((await api.agent.wait(agent.id)).answer, agent.cwd) == ("second", tmp_path)
        sent = await api.session.send(agent.id, "third")
        assert (sent.delivered, sent.deny, agent.status) == (False, "enough", "idle")
    assert [(r["resume"], r["deny"]) for r in records(tmp_path, "agent.spawn")] == [
        (False, None),
        (True, None),
        (True, "enough"),
    ]


async def test_a_conversation_goes_on_in_a_later_run_without_repeating_its_tools(tmp_path):
    def script(prompt):
        yield Call("Bash", command="echo x >> count")
        later = yield Say("first")
        yield Say(f"{prompt}, then {later}")

    (tmp_path / "work").mkdir()
    earlier = await one_turn(tmp_path, model=script, cwd="work")
    async with engine_in(tmp_path, model=script, run_dir=tmp_path / "two", state_dir=tmp_path) as engine:
        agent = await engine.api.agent.spawn("more", resume_from=earlier.agent_id)
        assert (await engine.api.agent.wait(agent.id)).answer == "go, then more"
        with pytest.raises(SpawnError, match="no such agent"):
            await engine.api.agent.spawn("more", resume_from="../agents")
    assert (agent.cwd.name, (tmp_path / "work/count").read_text()) == ("work", "x\n")


STAGES = ["turn.start", "turn.step", "tool.call", "tool.check", "agent.stop"]


@pytest.mark.parametrize("how", ["abort", "close", "exit"])
@pytest.mark.parametrize("stage", [*STAGES, "at once", "model", "tool"])
async def test_cancellation_at_any_stage_ends_in_one_true_turn_complete(tmp_path, stage, how):
    reached, completed = tmp_path / "reached", []

    @hook(stage if stage in STAGES else "user.ask")
    async def holds(api, e, next):
        reached.touch()
        await api.clock.sleep(600)

    @hook("turn.complete")
    async def counts(api, e, next):
        await asyncio.sleep(0.001)
        completed.append(e.outcome)

    def script(prompt):
        if stage == "model":
            reached.touch()
            yield Hang()
        yield (
            Call("Bash", command="touch reached; sleep 600") if stage == "tool" else Call("Glob", pattern="*")
        )

    async with engine_in(tmp_path, holds, counts, model=script) as engine:
        agent = await engine.api.agent.spawn("go")
        if stage != "at once":
            await until(reached.exists)
        if how != "exit":
            await getattr(engine.api.agent, how)(agent.id)
            await engine.idle()
    assert completed == ["aborted"]
    assert len(records(tmp_path, "tool.call")) == len(records(tmp_path, "tool.result"))
    assert records(tmp_path, "hook.error") == []


@pytest.mark.parametrize("stage", STAGES)
async def test_a_hook_can_abort_its_own_agent_which_can_then_be_resumed(tmp_path, stage):
    aborted = []

    @hook(stage)
    async def brake(api, e, next):
        if not aborted:
            aborted.append(await api.agent.abort(e.agent_id, "braked", "why"))
        return await next(e)

    async with engine_in(tmp_path, brake, model=writes("f")) as engine:
        agent = await engine.api.agent.spawn("go")
        done = await engine.api.agent.wait(agent.id)
        assert (done.outcome, done.reason) == ("braked", "why")
        assert (tmp_path / "f").exists() is (stage == "agent.stop")
        await engine.api.session.send(agent.id, "again")
        assert (await engine.api.agent.wait(agent.id)).outcome == "done"
        with pytest.raises(ValueError, match="cannot have the outcome 'done'"):
            await engine.api.agent.abort(agent.id, "done")


async def test_a_hook_cannot_wait_for_its_own_agent_but_can_close_it(tmp_path):
    @hook("turn.complete")
    async def tidy(api, e, next):
        with pytest.raises(TreadleError, match="its own hooks"):
            await api.agent.wait(e.agent_id)
        await api.agent.close(e.agent_id)

    async with engine_in(tmp_path, tidy) as engine:
        agent = await engine.api.agent.spawn("go")
        await until(lambda: not engine.api.agent.list())
        assert agent.status == "closed" and not agent.temp_dir.exists()
        assert (await engine.api.session.send(agent.id, "hello?")).deny
        with pytest.raises(UnknownAgent):
            engine.api.agent.get(agent.id)
    assert records(tmp_path, "hook.error") == []


@pytest.mark.parametrize(("status", "kind"), [(401, "auth"), (429, "rate_limit"), (500, "crash")])
async def test_an_api_error_is_the_outcome_error(tmp_path, status, kind):
    def script(prompt):
        yield Fail(status, retry_after=30)

    done = await one_turn(tmp_path, model=script)
    assert (done.outcome, done.error.kind, done.error.status) == ("error", kind, status)
    assert done.error.retry_at is not None


async def test_a_script_that_crashes_is_no_success(tmp_path):
    def script(prompt):
        yield Say(1 / 0)

    done = await one_turn(tmp_path, model=script)
    assert done.outcome == "error" and "ZeroDivisionError" in done.reason


async def test_a_slot_deleted_in_mid_turn_is_an_error(tmp_path):
    def script(prompt):
        shutil.rmtree(tmp_path / "slot")
        yield Call("Bash", command="true")

    (tmp_path / "slot").mkdir()
    done = await one_turn(tmp_path, model=script, slot="slot")
    assert done.outcome == "error" and "is gone" in done.reason


@pytest.mark.parametrize(("limit", "outcome"), [(1, "max_turns"), (2, "max_turns"), (3, "done")])
async def test_max_turns_counts_requests_across_blocks(tmp_path, limit, outcome):
    @hook("agent.stop", stop_hook_active=False)
    async def once(api, e, next):
        return Stop(block="again")

    assert (await one_turn(tmp_path, once, model=writes("f"), max_turns=limit)).outcome == outcome
    assert len(records(tmp_path, "turn.step")) == limit


async def test_usage_adds_up_by_turn_agent_and_session(tmp_path):
    def script(prompt):
        while True:
            yield Usage(input_tokens=10, cost=0.5)
            yield Say("ok")

    async with engine_in(tmp_path, model=script) as engine:
        api = engine.api
        first, second = await api.agent.spawn("a"), await api.agent.spawn("b")
        await engine.idle()
        await api.session.send(first.id, "more")
        assert (await api.agent.wait(first.id)).usage == second.usage == Usage(input_tokens=10, cost=0.5)
        await api.agent.close(second.id)
        assert (first.usage.cost, api.session.usage().cost) == (1.0, 1.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": None}, "needs a model"),
        ({"cwd": "nowhere"}, "does not exist"),
        ({"backend": "claud"}, "Did you mean 'claude'"),
        ({"type": "x:y"}, "unknown agent type"),
        ({"max_turns": 0}, "at least 1"),
    ],
)
async def test_a_spawn_that_cannot_start_says_why_and_leaves_nothing(tmp_path, options, message):
    async with engine_in(tmp_path, model=None) as engine:
        with pytest.raises(SpawnError, match=message):
            await engine.api.agent.spawn("go", **{"model": echoes, **options})
        await engine.idle()
        assert engine.api.agent.list() == []
    assert len(records(tmp_path, "spawn.error")) == 1 and not list(tmp_path.glob("agents/*"))


async def test_a_child_inherits_its_parents_limits_and_cannot_widen_them(tmp_path):
    slot = tmp_path / "slot"
    slot.mkdir()

    @hook("agent.spawn")
    async def confine(api, e, next):
        if e.prompt in ("parent", "wider"):
            e = replace(e, sandbox=Sandbox(writable=[slot if e.prompt == "parent" else tmp_path]))
        return await next(e)

    async with engine_in(tmp_path, confine, model=writes("f")) as engine:
        spawn = engine.api.agent.spawn
        parent = await spawn("parent", slot=slot, read_only=True, allowed_tools=["Read", "Write"])
        child = await spawn("child", parent_id=parent.id, allowed_tools=["Write", "Bash"])
        assert (child.slot, child.cwd, child.sandbox) == (slot, slot, parent.sandbox)
        assert (child.read_only, child.allowed_tools) == (True, ("Write",))
        with pytest.raises(SpawnDenied, match="cannot leave"):
            await spawn("child", parent_id=parent.id, slot=tmp_path)
        with pytest.raises(SpawnDenied, match="cannot widen"):
            await spawn("wider", parent_id=parent.id)
        await engine.idle()
        await engine.api.agent.close(parent.id)
        assert child.status == "closed"
    assert not (slot / "f").exists()


async def test_memory_descriptors_and_tasks_stay_flat(tmp_path):
    async def churn(api, agents):
        for _ in range(agents):
            agent = await api.agent.spawn("go", labels={"n": 1})
            await api.agent.wait(agent.id)
            await api.session.send(agent.id, "again")
            await api.agent.wait(agent.id)
            await api.agent.close(agent.id)
        await asyncio.sleep(0)
        gc.collect()
        ours = sum(
            type(one).__module__.startswith("treadle")
            for one in gc.get_objects()
            if isinstance(type(one).__module__, str)
        )
        return ours, len(os.listdir("/proc/self/fd")), len(asyncio.all_tasks())  # noqa: PTH208

    async with engine_in(tmp_path) as engine:
        before, after = await churn(engine.api, 5), await churn(engine.api, 100)
    assert all(now <= then for now, then in zip(after, before, strict=True)), (before, after)
