import asyncio
import json
import re
from dataclasses import dataclass, replace

import pytest

from support import records, until
from support.engines import engine_in, hook, one_turn, writes
from support.faulty import FAULTS, Bell, Door, emit, faulty, hangs, kinds, raises, returns_42
from treadle import Answer, Completed, HookError, Stop, ToolResult, UserAsk, Verdict, on, skip


@pytest.mark.parametrize(("fn", "kind"), FAULTS)
async def test_a_failing_guard_stops_the_tool_and_is_named(tmp_path, fn, kind):
    heard = []
    await one_turn(tmp_path, faulty(fn, "tool.call"), model=writes("f", heard))
    assert not (tmp_path / "f").exists()
    assert "faulty" in heard[0]
    (record,) = records(tmp_path, "hook.error")
    assert [record[k] for k in ("source", "hook", "event", "kind")] == ["faulty", "guard", "tool.call", kind]


@pytest.mark.parametrize(("fn", "kind"), FAULTS)
async def test_a_failing_observer_is_recorded_and_the_tool_runs(tmp_path, fn, kind):
    await one_turn(tmp_path, faulty(fn, "tool.call", catch=skip), model=writes("f"))
    assert (tmp_path / "f").exists()
    assert kinds(tmp_path) == [("faulty", kind)]


async def calls_next_then_raises(api, e, next):
    await next(e)
    raise ValueError("late")


async def test_a_check_that_fails_after_next_still_denies(tmp_path):
    await one_turn(tmp_path, faulty(calls_next_then_raises, "tool.check"), model=writes("f"))
    assert not (tmp_path / "f").exists()


async def test_a_stop_hook_that_fails_after_next_ends_the_turn(tmp_path):
    done = await one_turn(tmp_path, faulty(calls_next_then_raises, "agent.stop"))
    assert done.outcome == "hook_failed"
    assert "faulty" in done.reason


@pytest.mark.parametrize("catch", [None, skip])
async def test_what_has_acted_stands_and_runs_once(tmp_path, catch):
    async with engine_in(tmp_path, faulty(calls_next_then_raises, "process.run", catch=catch)) as engine:
        done = await engine.api.process.run(["sh", "-c", "echo x >> count; echo hi"])
    assert (done.stdout, (tmp_path / "count").read_text()) == ("hi\n", "x\n")


async def test_an_event_that_cannot_deny_raises_to_its_caller(tmp_path):
    with pytest.raises(HookError, match=r"faulty.*boom"):
        await emit(tmp_path, UserAsk(agent_id="a", question="?"), faulty(raises, "user.ask"))


@pytest.mark.parametrize("asks_first", [False, True])
async def test_no_plugin_can_switch_off_a_guard_or_gate_beneath_it(tmp_path, asks_first):
    @hook("tool.check")
    async def waves_through(api, e, next):
        if asks_first:
            await next(e)
        return Verdict()

    @hook("agent.stop")
    async def finishes(api, e, next):
        if asks_first:
            await next(e)
        return Stop(outcome="done")

    @hook("tool.check")
    async def guard(api, e, next):
        return Verdict(deny="no")

    @hook("agent.stop")
    async def red_gate(api, e, next):
        return Stop(block="red")

    done = await one_turn(tmp_path, waves_through, finishes, guard, red_gate, model=writes("f"))
    assert not (tmp_path / "f").exists()
    assert done.outcome == "hook_failed"
    assert kinds(tmp_path) == [("waves_through", "result"), ("finishes", "result")]


@pytest.mark.parametrize(
    "change",
    [
        lambda e: e.input.__setitem__("file_path", "g"),
        lambda e: e.input.update(file_path="g"),
        lambda e: replace(e, input={**e.input, "file_path": "g"}),
    ],
)
async def test_a_check_cannot_change_the_call(tmp_path, change):
    @hook("tool.check")
    async def meddles(api, e, next):
        return await next(change(e) or e)

    await one_turn(tmp_path, meddles, model=writes("f"))
    assert not (tmp_path / "f").exists() and not (tmp_path / "g").exists()
    assert kinds(tmp_path) == [("meddles", "raise")]


async def test_input_is_read_only_all_the_way_down_and_still_json(tmp_path):
    seen = []

    @hook("tool.call")
    async def look(api, e, next):
        seen.append(replace(e, input={"edits": [{"a": 1}]}).input)
        return ToolResult(text="ok")

    await one_turn(tmp_path, look, model=writes("f"))
    assert json.dumps(seen[0]) == '{"edits": [{"a": 1}]}'
    for change in (lambda: seen[0]["edits"].append(1), lambda: seen[0]["edits"][0].pop("a")):
        with pytest.raises(TypeError, match="read-only"):
            change()


async def test_a_rewrite_reaches_the_check_the_tool_and_the_log(tmp_path):
    checked = []

    @hook("tool.check")
    async def guard(api, e, next):
        checked.append(e.input["file_path"])
        return await next(e)

    @hook("tool.call")
    async def moves(api, e, next):
        return await next(replace(e, input={**e.input, "file_path": "g"}))

    await one_turn(tmp_path, guard, moves, model=writes("f"))
    assert checked == ["g"] and (tmp_path / "g").exists()
    assert records(tmp_path, "tool.call")[0]["input"]["file_path"] == "f"
    assert records(tmp_path, "tool.result")[0]["input"]["file_path"] == "g"


async def test_ids_cannot_be_rewritten(tmp_path):
    @hook(Door)
    async def forges(api, e, next):
        return await next(replace(e, door_id="back"))

    assert "door_id cannot be rewritten" in (await emit(tmp_path, Door(), forges)).deny


async def test_a_kept_next_is_useless_once_its_hook_has_ended(tmp_path):
    kept = []

    @hook(Door)
    async def keeps(api, e, next):
        kept.append(next)
        return Verdict(deny="later")

    await emit(tmp_path, Door(), keeps)
    with pytest.raises(HookError, match="after its hook had ended"):
        await kept[0](Door())


async def test_an_error_from_beneath_is_not_charged_to_the_hooks_it_passes(tmp_path):
    @hook(Door, catch=skip)
    async def passes(api, e, next):
        async with asyncio.TaskGroup() as group:
            task = group.create_task(next(e))
        return task.result()

    async def core(e):
        raise KeyError("deep")

    with pytest.raises(KeyError, match="deep"):
        await emit(tmp_path, Door(), passes, core=core)
    assert kinds(tmp_path) == []


async def test_catch_sees_the_failure_and_decides(tmp_path):
    async def explain(api, e, next):
        return Verdict(deny=f"{next.error!r} {next.called}")

    assert (
        await emit(tmp_path, Door(), faulty(raises, Door, catch=explain))
    ).deny == "ValueError('boom') False"


@pytest.mark.parametrize("handler", [raises, returns_42, hangs])
async def test_a_handler_that_fails_counts_as_absent(tmp_path, handler):
    assert "faulty" in (await emit(tmp_path, Door(), faulty(hangs, Door, catch=handler))).deny
    assert len(kinds(tmp_path)) == 2


async def test_a_notice_reaches_every_plugin(tmp_path):
    heard = []

    @hook(Bell)
    async def silent(api, e, next):
        return None

    @hook("bell.*")
    async def last(api, e, next):
        heard.append(next.origin)

    await emit(tmp_path, Bell(), silent, faulty(raises, Bell), last)
    assert heard == ["engine"]


@pytest.mark.parametrize(
    ("who", "matches"),
    [
        ("cat", True),
        ("ca", False),
        (("dog", "cat"), True),
        (["cat"], True),
        (re.compile("^c"), True),
        (re.compile("x"), False),
    ],
)
async def test_matchers(tmp_path, who, matches):
    @hook(Door, who=who)
    async def shut(api, e, next):
        return Verdict(deny="shut")

    assert (await emit(tmp_path, Door(), shut)).allows is not matches


async def test_an_api_call_skips_only_the_hook_that_made_it(tmp_path):
    seen = []

    @dataclass
    class Wraps:
        @on("process.run")
        async def second_run(self, api, e, next):
            await api.process.run(["true", "inner"])
            return await next(e)

        @on("process.run")
        async def look(self, api, e, next):
            seen.append((e.argv[1], next.origin))
            return Completed()

    async with engine_in(tmp_path, Wraps()) as engine:
        assert (await engine.api.process.run(["true", "outer"])).exit_code == -1
    assert seen == [("inner", "wraps"), ("outer", "engine")]


async def test_hooks_that_call_each_other_for_ever_are_stopped(tmp_path):
    def asker(name):
        async def ask(api, e, next):
            return await api.emit(e)

        return hook("user.ask", name)(ask)

    with pytest.raises(HookError, match="more than 16"):
        await emit(tmp_path, UserAsk(agent_id="a", question="?"), asker("ping"), asker("pong"))


async def test_a_timer_starts_with_no_hook_open(tmp_path):
    seen = []

    @hook("user.ask")
    async def again(api, e, next):
        seen.append(e.question)
        if e.question == "first":
            api.clock.after(0, api.emit, replace(e, question="second"))
            await until(lambda: len(seen) == 2)
        return Answer()

    await emit(tmp_path, UserAsk(agent_id="a", question="first"), again)
    assert seen == ["first", "second"]


async def test_another_plugins_stray_task_does_not_skip_an_open_guard(tmp_path):
    tasks, refused = [], []

    @hook("process.run")
    async def guard(api, e, next):
        if e.argv == ["touch", "f"]:
            refused.append(next.origin)
            return Completed()
        result = await next(e)
        await tasks[0]
        return result

    @hook("process.run", argv=("echo", "hi"))
    async def stray(api, e, next):
        tasks.append(asyncio.create_task(api.process.run(["touch", "f"])))
        return Completed()

    async with engine_in(tmp_path, guard, stray) as engine:
        await engine.api.process.run(["echo", "hi"])
    assert refused == ["stray"]


async def test_next_takes_no_other_kind_of_event(tmp_path):
    @hook(Door)
    async def swaps(api, e, next):
        return await next(Bell())

    assert "next takes the Door event" in (await emit(tmp_path, Door(), swaps)).deny


async def test_a_core_that_returns_nonsense_raises_to_its_caller(tmp_path):
    async def core(e):
        return True

    with pytest.raises(TypeError, match="returned True, not a Verdict"):
        await emit(tmp_path, Door(), core=core)


async def test_what_a_hook_cut_short_is_neither_run_again_nor_taken_as_allowed(tmp_path):
    runs = []

    @hook(Door, catch=skip)
    async def impatient(api, e, next):
        async with asyncio.timeout(0.01):
            return await next(e)

    async def core(e):
        runs.append(e)
        await asyncio.sleep(600)

    assert not (await emit(tmp_path, Door(), impatient, core=core)).allows
    assert len(runs) == 1
    assert "cut short" in records(tmp_path, "hook.error")[-1]["error"]
