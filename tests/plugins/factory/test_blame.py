"""Only a "no" is an agent's fault. What could not be told is tried again, and costs no attempt."""

import subprocess
from dataclasses import replace

import pytest

from support import until
from support.engines import hook
from support.factory_agent import work
from treadle import Builtin, Verdict
from treadle.testing import Call, Fail, FakeClock
from treadle_plugins import CannotTell, Gate, GateResult, GateRun, TaskMerge
from treadle_plugins.factory.landing.merge_queue import MergeQueue
from treadle_plugins.factory.tasks.transitions import AWAITED_RETRIES, MAX_UNDECIDED


def flaky(when):
    """Fails the first gate of the factory's own for which `when(slot)` holds."""
    failed = []

    @hook(GateRun)
    async def flake(api, e, next):
        if e.agent_id is None and not failed and when(e.slot):
            failed.append(e.slot)
            return GateResult(result="fail", output="Flaky.")
        return await next(e)

    return flake


async def test_a_merge_gate_that_fails_once_costs_no_second_agent(shop):
    shop.add(a="touch a")

    found = await shop.drain(work, flaky(lambda slot: (slot / "a").exists()), setup=["true"], attempts=1)

    assert (found["a"]["state"], found["a"]["flakes"], len(shop.prompts("a"))) == ("merged", 1, 1)
    assert "1 flaky gate run" in shop.treadle("status").stdout


async def test_a_batch_that_fails_once_blames_none_of_its_tasks(shop):
    shop.add(**{name: f"touch {name}" for name in "abc"})
    await shop.drain(review=True, slots=3)
    await shop.person.approve([*"abc"])

    await shop.drain(work, flaky(lambda slot: (slot / "c").exists()), attempts=1)

    assert shop.landed() == [*"abc"]
    assert len(shop.records("flake")) == 1


async def test_a_merge_that_failed_twice_is_gated_anew_for_the_next_attempt(shop):
    shop.add(a="touch a")
    failures = [1, 2]

    @hook(GateRun)
    async def outage(api, e, next):
        if e.agent_id is None and (e.slot / "a").exists() and failures:
            return GateResult(result="fail", output=f"Failure {failures.pop()}.")
        return await next(e)

    found = await shop.drain(work, outage, setup=["true"])

    assert (found["a"]["state"], found["a"]["attempts"]) == ("merged", 2)


async def test_one_flaky_run_at_the_start_does_not_stop_the_night(shop):
    shop.add(a="touch a")
    assert (await shop.drain(work, flaky(lambda slot: True)))["a"]["state"] == "merged"
    assert [r["result"] for r in shop.records("target")] == ["fail", "pass"]


async def test_one_flaky_run_on_a_new_tip_does_not_stop_the_night(shop):
    async with shop.running(work, flaky(lambda slot: (slot / "new").exists())):
        await until(lambda: shop.records("target"))
        shop.commit({"new": ""})
        shop.add(a="touch a")
        await until(shop.landed)
    assert not shop.records("hold")


async def test_a_target_that_is_red_for_a_while_is_gated_again_after_backoff(shop):
    clock, outage = FakeClock(), shop.root / "outage"
    async with shop.running(gate=Gate(commands=[f"test ! -e {outage}"]), clock=clock, backoff=60):
        await until(lambda: shop.records("target"))
        outage.touch()
        shop.commit({"new": ""})
        shop.add(a="touch a")
        await until(lambda: shop.records("hold"))
        outage.unlink()
        await clock.advance(60)
        await until(shop.landed)
    assert [r["result"] for r in shop.records("target")] == ["pass", "fail", "fail", "pass"]


async def raises(api, e):
    raise ConnectionError("away")


async def cannot_tell(api, e):
    return CannotTell(deny="The service is away.")


async def reviewer_is_rate_limited(api, e):
    def limited(prompt):
        yield Fail(429)

    agent = await api.agent.spawn("Review.", slot=e.slot, read_only=True, model=limited)
    return Verdict(deny=f"The review ended as {(await api.agent.wait(agent.id)).outcome}.")


def unsure(how, times):
    calls = []

    @hook(TaskMerge)
    async def check(api, e, next):
        calls.append((e.slot / "a").exists())
        return await (how(api, e) if len(calls) <= times else next(e))

    return check, calls


@pytest.mark.parametrize("how", [raises, cannot_tell, reviewer_is_rate_limited])
async def test_a_merge_hook_that_cannot_tell_runs_again_with_no_new_agent(shop, how):
    shop.expects_hook_errors = True
    shop.add(a="touch a")
    check, calls = unsure(how, times=1)

    found = await shop.drain(work, check, attempts=1, backoff=0.1)

    assert (found["a"]["state"], found["a"]["attempts"], calls) == ("merged", 1, [True, True])


async def test_a_merge_hook_is_not_asked_again_before_its_backoff_and_holds_no_slot_meanwhile(shop):
    shop.add(a="touch a")
    clock, (check, _) = FakeClock(), unsure(cannot_tell, times=1)
    async with shop.running(work, check, clock=clock, backoff=30, slots=1):
        await until(lambda: shop.records("task-undecided"))
        await clock.advance(29)
        shop.add(b="touch b")
        await until(shop.landed)
        assert (shop.landed(), shop.states()["a"]) == (["b"], "working")
        await clock.advance(1)
        await until(lambda: shop.states()["a"] == "merged")


async def test_until_idle_waits_for_only_the_first_few_retries_of_a_merge_hook(shop):
    shop.add(a="touch a")
    check, calls = unsure(cannot_tell, times=100)
    found = await shop.drain(work, check, backoff=0.05)
    assert found["a"]["state"] == "working"
    assert AWAITED_RETRIES < len(calls) < MAX_UNDECIDED


async def test_many_tries_park_the_task_and_its_retry_needs_no_agent(shop):
    shop.add(a="touch a")
    check, _ = unsure(cannot_tell, times=MAX_UNDECIDED)
    async with shop.running(work, check, backoff=0.001):
        await until(lambda: shop.states()["a"] == "parked")
        assert "The service is away." in shop.tasks()["a"]["reason"]
        await shop.person.retry("a")
        await until(shop.landed)
    assert len(shop.prompts("a")) == 1


async def test_a_gate_that_hangs_parks_its_task_after_two_timeouts(shop):
    shop.add(hangs="touch hang", fine="touch fine")

    @hook("process.run")
    async def hurry(
        api, e, next
    ):  # Only the hanging gate has a short timeout, so a slow machine fails no other.
        is_hanging = next.origin == "gate" and (e.cwd / "hang").exists()
        return await next(replace(e, timeout=0.2) if is_hanging else e)

    found = await shop.drain(work, hurry, gate=Gate(commands=["test ! -e hang || sleep 600"]))

    assert shop.states() == {"hangs": "parked", "fine": "merged"}
    assert [r["result"] for r in shop.records("gate-end")].count("fail") == 2
    assert "ran out of time twice" in found["hangs"]["reason"]


def denying(test):
    @hook("agent.spawn")
    async def deny(api, e, next):
        return Verdict(deny="Not now.") if test(e) else await next(e)

    return deny


async def test_a_denial_that_would_hit_every_task_pauses_the_loop(shop):
    shop.add(a="touch a", b="touch b", c="touch c")
    found = await shop.drain(work, denying(lambda e: True))
    assert [(task["state"], task["attempts"]) for task in found.values()] == [("queued", 0)] * 3
    assert "every agent is denied: Not now." in found["c"]["reason"]


async def test_a_denial_of_some_tasks_parks_just_those(shop):
    shop.add(a="touch billing", b="touch billing", c="touch c")
    await shop.drain(work, denying(lambda e: "billing" in e.prompt), slots=1)
    assert shop.states() == {"a": "parked", "b": "parked", "c": "merged"}


async def test_a_rate_limit_on_one_backend_lets_tasks_on_another_land(shop):
    class Other:
        backends = (type("Second", (Builtin,), {"name": "second"})(),)

    def script(prompt):
        yield Fail(429, retry_after=3600) if prompt == "Limited." else Call("Bash", command=prompt)

    shop.add(limited="Limited.", waiting="touch waiting")
    shop.add(elsewhere="touch elsewhere", fields={"backend": "second"})
    async with shop.running(script, Other(), slots=1):
        await until(shop.landed)
    assert shop.states() == {"limited": "queued", "waiting": "queued", "elsewhere": "merged"}
    assert "A rate limit holds new attempts on builtin" in shop.tasks()["waiting"]["reason"]


@pytest.mark.parametrize("obstacle", [".git/MERGE_HEAD", "shared"])
async def test_tasks_that_wait_for_the_checkout_cost_nothing_until_it_changes(shop, obstacle, monkeypatch):
    shop.add(**{f"t{n}": f"touch {n} shared" for n in range(3)})
    await shop.drain(review=True, slots=3)
    await shop.person.approve([*shop.tasks()])
    shop.write({obstacle: shop.git("rev-parse", "HEAD")})
    commands, advance = [], MergeQueue.advance
    monkeypatch.setattr(MergeQueue, "advance", lambda *args: commands.append("a landing") or advance(*args))

    @hook("process.run")
    async def count(api, e, next):
        commands.append(e.argv)
        return await next(e)

    async with shop.running(work, count) as factory:
        await until(lambda: factory._loop and factory._loop.is_idle)
        assert all(task["needs_person"] for task in shop.tasks().values())
        objects = shop.git("count-objects")
        commands.clear()
        for _ in range(3):
            assert (await factory._loop.tick()).is_idle
        assert not commands

        (shop.repo / obstacle).write_text("Another edit, which clears nothing.")
        await until(lambda: commands and factory._loop.is_idle)
        assert shop.git("count-objects") == objects

        (shop.repo / obstacle).unlink()
        await until(lambda: len(shop.landed()) == 3)


async def test_a_denial_of_all_that_wait_pauses_the_loop_though_a_plain_task_would_pass(shop):
    shop.add(a="touch a", b="touch b", c="touch c", fields={"labels": ["night"]})
    await shop.drain(work, denying(lambda e: "night" in e.labels), slots=1)
    assert set(shop.states().values()) == {"queued"}


@pytest.mark.parametrize("result", ["fail", "unknown"])
async def test_an_outage_during_a_batch_blames_nobody(shop, result):
    shop.add(a="touch a", b="touch b")

    @hook(GateRun)
    async def outage(api, e, next):
        is_out = shop.records("batch") or e.purpose == "merge"
        # An outage that only keeps merges from being gated is no fault of theirs either.
        if is_out and (result == "fail" or e.purpose == "merge"):
            return GateResult(result=result, output="The daemon is away.")
        return await next(e)

    await shop.drain(review=True)
    await shop.person.approve(["a", "b"])
    await shop.drain(work, outage, attempts=1)
    assert shop.states() == {"a": "merging", "b": "merging"}


async def test_a_conflict_in_the_checkouts_index_needs_a_person(shop):
    shop.write({"base.txt": "stashed\n"})
    shop.git("stash", "-q")
    shop.commit({"base.txt": "committed\n"})
    subprocess.run(["git", "stash", "pop"], cwd=shop.repo, env=shop.env, capture_output=True)
    shop.add(task="touch other")

    async with shop.running() as factory:
        await until(lambda: shop.tasks()["task"]["needs_person"] and factory._loop.is_idle)
        assert "Conflicts are left in base.txt" in shop.tasks()["task"]["reason"]
        shop.git("add", "base.txt")
        await until(lambda: shop.states() == {"task": "merged"})


async def test_a_loop_that_winds_down_lands_only_what_was_under_way(shop):
    shop.add(first="touch first", late="touch late")
    await shop.drain(review=True)
    await shop.person.approve(["first"])

    @hook("gate.run", purpose="merge", budget=300)
    async def approve_meanwhile(api, e, next):
        if not shop.landed():
            factory.wind_down()
            await factory._loop.tick()
            await shop.person.approve(["late"])
        return await next(e)

    async with shop.factory(work, approve_meanwhile) as factory:
        await factory.run()

    assert shop.states() == {"first": "merged", "late": "merging"}
