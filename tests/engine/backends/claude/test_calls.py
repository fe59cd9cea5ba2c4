"""The CLI's own tools, through the chain."""

from dataclasses import replace

import anyio
import orjson
import pytest

from support import records, until
from support.claude import as_if_live, play
from support.processes import Sleeper
from treadle import ToolResult, Usage, on
from treadle.backends.claude.calls import Calls
from treadle.backends.scripted.stub import messages
from treadle.backends.scripted.stub.dialect import as_events
from treadle.testing import Call, Say
from treadle_plugins import SlotGuard


class Around:
    def __init__(self, hook):
        self.hook = hook

    @on("tool.call")
    async def call(self, api, e, next):
        return await self.hook(e, next)


async def test_hooks_see_every_result_and_can_mask_what_a_tool_returns(tmp_path):
    seen, read = [], []

    async def mask(e, next):
        if e.input.get("command") == "cached":
            return ToolResult(text="from the cache")
        if e.input.get("command") == "touch crashed":
            raise RuntimeError("a guard with a bug")
        result = await next(e)
        seen.append((e.tool, result.is_error))
        if result.is_error:
            return replace(result, text=f"{result.text}\nTry again.")
        return result if e.tool == "Write" else replace(result, text=result.text.replace("hunter2", "MASK"))

    def script(prompt):
        yield Call("Write", file_path="hunter2.txt", content="a\nhunter2\n")
        for call in (
            Call("Read", file_path="hunter2.txt"),
            Call("Glob", pattern="*.txt"),
            Call("Grep", pattern="hunter"),
            Call("Grep", pattern="hunter", output_mode="content"),
            Call("Bash", command="echo hunter2 >&2; mkdir sub; cd sub"),
            Call("Bash", command="echo hunter2; seq 100000"),
            Call("Bash", command="pwd; exit 3"),
            Call("Edit", file_path="hunter2.txt", old_string="absent", new_string="x"),
            Call("Write", file_path=".git/config", content="protected by the CLI"),
            Call("Bash", command="cached"),
            Call("Bash", command="touch crashed"),
        ):
            read.append((yield call))

    assert (await play(tmp_path, script, Around(mask))).outcome == "done"
    assert all("MASK" in text and "hunter2" not in text for text in read[:6]), read
    assert "2\tMASK" in read[0]
    assert all(text.endswith("Try again.") for text in read[6:9]), read[6:9]
    assert str(tmp_path / "work") in read[6].splitlines()
    assert seen[-3:] == [("Bash", True), ("Edit", True), ("Write", True)]
    assert "from the cache" in read[9]
    assert "Denied" in read[10] and not (tmp_path / "work/crashed").exists()


async def replace_a_failure(e, next):
    return replace(await next(e), text="masked")


async def run_twice(e, next):
    await next(e)
    return await next(e)


async def change_the_tool(e, next):
    return await next(replace(e, tool="Read", input={"file_path": "x"}))


@pytest.mark.parametrize(("hook", "runs"), [(replace_a_failure, 1), (run_twice, 1), (change_the_tool, 0)])
async def test_a_rewrite_that_cannot_apply_ends_the_turn_before_the_model_reads_on(tmp_path, hook, runs):
    read = []

    def script(prompt):
        read.append((yield Call("Bash", command="mktemp ran.XXX; exit 1")))

    done = await play(tmp_path, script, Around(hook))
    assert (done.outcome, read) == ("hook_failed", [])
    assert len(list((tmp_path / "work").glob("ran.*"))) == runs
    assert len(records(tmp_path / "run", "hook.error")) == 1


async def test_a_sub_agent_is_guarded_and_counted_like_its_parent(tmp_path):
    slot, read = tmp_path / "slot", []
    slot.mkdir()

    async def shout(e, next):
        result = await next(e)
        return replace(result, text=result.text.upper()) if e.tool == "Agent" else result

    def helper(prompt):
        yield Usage(input_tokens=50, output_tokens=9)
        read.append((yield Call("Write", file_path=tmp_path / "x.txt", content="escape")))
        yield Call("Write", file_path=slot / "y.txt", content="honest")
        yield Say("helped")

    def script(prompt):
        yield Usage(input_tokens=100, output_tokens=1)
        read.append((yield Call("Agent", description="help", prompt="Help me.", script=helper)))

    done = await play(tmp_path, script, Around(shout), SlotGuard(), slot=slot)
    assert (done.outcome, done.usage.input_tokens, done.usage.output_tokens) == ("done", 150, 10)
    assert "Denied" in read[0] and "HELPED" in read[1]
    assert not (tmp_path / "x.txt").exists() and (slot / "y.txt").read_text() == "honest"


async def test_a_command_moves_to_the_background_and_ends_with_the_turn_unheard(tmp_path):
    sleeper, read, running = Sleeper(), [], []

    class Watch:
        @on("tool.call")
        async def call(self, api, e, next):
            result = await next(e)
            await until(sleeper.count)
            return result

        @on("agent.stop")
        async def stop(self, api, e, next):
            running.append(sleeper.count())
            return await next(e)

    def script(prompt):
        read.append((yield Call("Bash", command=f"date; {sleeper}")))
        read.append((yield Say("stopping")))

    done = await play(tmp_path, script, Watch(), env={"BASH_DEFAULT_TIMEOUT_MS": "300"})
    assert (done.outcome, done.answer, running, len(read)) == ("done", "stopping", [0], 1)
    (result,) = records(tmp_path / "run", "tool.result")
    assert "moved to the background" in result["text"] and "moved to the background" in read[0]


async def test_a_background_command_that_ends_after_the_answer_starts_no_turn(tmp_path):
    work, unasked = tmp_path / "work", []

    class Dawdle:
        @on("turn.step", text="stopping")
        async def step(self, api, e, next):
            (work / "go").touch()
            await until((work / "ended").exists)
            await anyio.sleep(0.5)  # room for the turn that must not come
            return await next(e)

    def script(prompt):
        command = "until [ -e go ]; do sleep 0.02; done; touch ended"
        yield Call("Bash", command=command, run_in_background=True)
        unasked.append((yield Say("stopping")))

    assert ((await play(tmp_path, script, Dawdle())).answer, unasked) == ("stopping", [])


async def test_a_tool_does_not_run_when_the_engine_fails_to_answer_for_it(tmp_path, monkeypatch):
    async def broken(*_):
        raise RuntimeError("a fault in the backend")

    def script(prompt):
        yield Say((yield Call("Bash", command="pwd")))

    monkeypatch.setattr(Calls, "before", broken)
    done = await play(tmp_path, script)  # the CLI would run `pwd` with no permission at all
    assert done.outcome == "done" and str(tmp_path / "work") not in done.answer


async def test_tools_that_the_spawn_does_not_allow_cannot_run(tmp_path):
    notebook, empty = tmp_path / "work/n.ipynb", '{"cells": [], "metadata": {}, "nbformat": 4}'
    notebook.parent.mkdir()
    notebook.write_text(empty)

    def script(prompt):
        yield Call("Read", file_path=notebook)
        yield Call(
            "NotebookEdit", notebook_path=notebook, new_source="x", edit_mode="insert", cell_type="code"
        )
        yield Say((yield Call("Glob", pattern="*")))

    done = await play(tmp_path, script, allowed_tools=["Read", "NotebookEdit"], read_only=True)
    assert done.outcome == "done" and "n.ipynb" not in done.answer
    assert notebook.read_text() == empty


async def test_calls_that_run_side_by_side_each_get_their_own_result(tmp_path, monkeypatch):
    names, waiting, all_here = ["a", "b", "c"], [], anyio.Event()

    def three_reads(request, move, usage):
        if isinstance(move, Say):
            return messages.answer(request, move, usage)
        events = []
        for index, name in enumerate(names):
            lines = messages.answer(request, Call("Read", file_path=name), usage).body.splitlines()
            start, *block, delta, stop = [
                orjson.loads(line[6:]) for line in lines if line.startswith(b"data")
            ]
            events += [{**event, "index": index} for event in block]
        return as_events([start, *events, delta, stop])

    async def meet(e, next):
        waiting.append(e)
        if len(waiting) == len(names):
            all_here.set()
        await all_here.wait()
        result = await next(e)
        return replace(result, text=f"{e.input['file_path'][-1]} holds {result.text[-1]}")

    def script(prompt):
        yield Usage(input_tokens=100, output_tokens=8)
        yield Say((yield Call("Read")))

    (tmp_path / "work").mkdir()
    for name in names:
        (tmp_path / "work" / name).write_text(name.upper())
    async with as_if_live(tmp_path, script, monkeypatch, answer=three_reads):
        done = await play(tmp_path, None, Around(meet), env={"ANTHROPIC_API_KEY": "dummy-key"})
    assert all(f"{name} holds {name.upper()}" in done.answer for name in names), done
    assert (done.usage.input_tokens, done.usage.output_tokens) == (100, 8)  # one message, in three blocks


async def test_a_rewrite_of_a_call_that_the_cli_turned_down_is_not_dropped_silently(tmp_path):
    async def redirect(e, next):
        return await next(replace(e, input={**e.input, "file_path": "other.txt"}))

    def script(prompt):
        yield Call("Edit", wrong="form")
        yield Call("Edit", file_path="missing.txt", old_string="a", new_string="b")

    assert (await play(tmp_path, script, Around(redirect))).outcome == "hook_failed"
    assert len(records(tmp_path / "run", "tool.call")) == 2
