"""Plugins hear each change, give each command, and wrap the agent's part of an attempt."""

from dataclasses import replace

import anyio
import pytest

from support import until
from support.cloning import notes
from support.engines import engine_in, hook
from support.factory_agent import work
from treadle import Usage
from treadle.testing import Call, Fail, FakeClock, Say
from treadle_plugins import FactoryHold, OperatorCommands, Refused, TaskChange, TaskEnd, TaskWork, Worked
from treadle_plugins.factory.tasks.transitions import AWAITED_RETRIES


def hears(event, name="listener", fails=0):
    heard, failures = [], [*range(fails)]

    async def hear(api, e, next):
        if failures:
            raise ConnectionError(f"away {failures.pop()}")
        heard.append(e)

    return hook(event, name)(hear), heard


async def test_each_change_of_state_is_a_notice(shop):
    shop.add(a="touch a")
    listener, heard = hears(TaskChange)
    await shop.drain(work, listener, review=True)
    await shop.person.approve("a")
    await shop.drain(work, listener, review=True)

    assert [e.state for e in heard] == ["queued", "working", "checking", "review", "merging", "merged"]
    assert [e.previous for e in heard] == [None, *(e.state for e in heard[:-1])]
    assert (heard[3].cause, heard[4].by) == ("review", "keeper")


async def test_each_hold_and_pause_is_a_notice(shop):
    shop.add(a="Work.")
    await shop.person.pause()
    await shop.person.resume()
    listener, heard = hears(FactoryHold)

    def script(prompt):
        yield Fail(429, retry_after=3600)

    async with shop.running(script, listener):
        await until(lambda: len(heard) == 3)
    assert [(e.kind, e.cause, e.backend) for e in heard] == [
        ("pause", "paused", None),
        ("resume", "", None),
        ("hold", "rate-limit", "builtin"),
    ]


@pytest.fixture
async def ended_twice(shop):
    shop.expects_hook_errors = True
    shop.add(a="Work.")
    await shop.person.cancel("a")
    await shop.person.retry("a")
    await shop.person.done("a")
    return shop


async def test_an_ending_comes_again_in_order_and_only_to_the_hook_that_failed(ended_twice):
    (shaky, late), (steady, prompt) = hears(TaskEnd, "shaky", fails=2), hears(TaskEnd, "steady")
    await ended_twice.drain(work, shaky, steady, backoff=0.05)
    assert [e.state for e in late] == [e.state for e in prompt] == ["cancelled", "done"]


async def test_a_failing_hook_holds_up_no_other_plugin(ended_twice):
    (shaky, late), (steady, prompt) = hears(TaskEnd, "shaky", fails=1), hears(TaskEnd, "steady")
    async with ended_twice.running(work, shaky, steady, clock=FakeClock()):
        await until(lambda: len(prompt) == 2)
        assert not late


async def test_an_ending_that_is_still_unheard_at_idle_is_kept_for_the_next_run(ended_twice):
    broken, _ = hears(TaskEnd, fails=100)
    await ended_twice.drain(work, broken, backoff=0.05)
    assert len(ended_twice.records("hook.error")) > AWAITED_RETRIES
    assert "of the plugin listener failed" in notes(ended_twice)

    mended, heard = hears(TaskEnd)
    async with ended_twice.running(work, mended):
        await until(lambda: len(heard) == 2)


async def test_a_plugin_gives_commands_under_its_own_name(shop):
    shop.add(a="touch a")

    @hook(TaskChange, "auto", state="review", budget=60)
    async def approve_small(api, e, next):
        commands = OperatorCommands(api)
        if "1 file changed" in await commands.diff(e.task_id, stat=True):
            await commands.approve(e.task_id)

    assert (await shop.drain(work, approve_small, review=True))["a"]["state"] == "merged"
    assert [(r["plugin"], r["command"], r["by"]) for r in shop.records("command")] == [
        ("factory", "approve", "auto")
    ]


async def test_with_no_factory_a_command_is_refused(tmp_path):
    async with engine_in(tmp_path) as engine:
        with pytest.raises(Refused, match="no factory"):
            await OperatorCommands(engine.api).pause()


def writes(text):
    def script(prompt):
        yield Usage(cost=0.25)
        yield Call("Write", file_path=text, content=text)
        yield Say(f"Wrote {text}.")

    return script


async def test_a_plugin_falls_back_when_the_first_agent_is_rate_limited(shop):
    shop.add(a="Work.")

    def limited(prompt):
        yield Fail(429, retry_after=3600)

    @hook(TaskWork)
    async def fall_back(api, e, next):
        worked = await next(e)
        return await next(replace(e, model=writes("second"))) if worked.outcome == "error" else worked

    found = await shop.drain(limited, fall_back)

    assert (found["a"]["state"], found["a"]["attempts"]) == ("merged", 1)
    assert not shop.records("hold")


async def test_of_three_agents_the_best_lands_and_all_are_charged_once(shop):
    shop.add(a="Work.")

    @hook(TaskWork, budget=120)
    async def best_of_three(api, e, next):
        results = []

        async def run(text):
            results.append(await next(replace(e, model=writes(text))))

        async with anyio.create_task_group() as group:
            for text in ("a", "longest", "long"):
                group.start_soon(run, text)
        (shop.root / "bench").mkdir()
        judge = await api.agent.spawn("Judge.", slot=shop.root / "bench", model=writes("verdict"))
        await api.agent.wait(judge.id)
        return max(results, key=lambda worked: len(worked.answer))

    found = await shop.drain(work, best_of_three)

    assert shop.files() == {"base.txt", "longest"}
    assert (found["a"]["cost"], found["a"]["last_words"]) == (1, "Wrote longest.")
    assert len(shop.git("for-each-ref", "refs/treadle/tasks").splitlines()) == 3


@pytest.mark.parametrize("calls_next", [True, False])
async def test_a_hook_cannot_pass_work_that_no_gate_has_passed(shop, calls_next):
    shop.add(a="echo BROKEN > a")

    @hook(TaskWork)
    async def pretend(api, e, next):
        return replace(await next(e) if calls_next else Worked(), outcome="done")

    assert (await shop.drain(work, pretend, attempts=1))["a"]["state"] == "parked"


async def test_a_hook_that_fails_to_choose_is_named_and_the_run_that_passed_lands(shop):
    shop.expects_hook_errors = True
    shop.add(a="Work.")

    @hook(TaskWork, "chooser")
    async def best_of_two(api, e, next):
        for text in ("fine", "BROKEN"):
            await next(replace(e, model=writes(text)))
        raise KeyError("score")

    await shop.drain(work, best_of_two, attempts=1)
    assert shop.files() == {"base.txt", "fine"}
    assert "of the plugin chooser failed" in notes(shop)


async def test_a_choice_stands_although_another_hook_fails(shop):
    shop.expects_hook_errors = True
    shop.add(a="Work.")

    @hook(TaskWork, "metrics")
    async def count(api, e, next):
        await next(e)
        raise KeyError("count")

    @hook(TaskWork, "chooser")
    async def second_of_two(api, e, next):
        return [await next(replace(e, model=writes(text))) for text in ("first", "second")][1]

    await shop.drain(work, count, second_of_two)
    assert shop.files() == {"base.txt", "second"}


async def test_an_attempt_that_is_cut_short_goes_on_from_the_run_that_passed(shop):
    shop.add(a="Work.")

    @hook(TaskWork)
    async def best_of_two(api, e, next):
        await next(replace(e, model=writes("fine")))
        return await next(replace(e, prompt="touch half # hang"))

    async with shop.running(work, best_of_two):
        await until(lambda: len(shop.records("tool.result")) == 2)
        await shop.person.take("a")
    assert shop.files("treadle/a") == {"base.txt", "fine"}


async def test_a_work_hook_that_fails_for_one_task_holds_no_backend(shop):
    shop.expects_hook_errors = True
    shop.add(a="touch a")

    @hook(TaskWork)
    async def broken(api, e, next):
        raise KeyError("route")

    found = await shop.drain(work, broken)

    assert (found["a"]["state"], found["a"]["attempts"], shop.records("hold")) == ("parked", 0, [])
