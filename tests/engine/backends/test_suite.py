"""What holds on every backend. A CLI is slow to start, so each test proves several things in one session."""

import time
from dataclasses import replace

import pytest

from support import records, until
from support.backends import BACKENDS
from support.processes import Sleeper
from treadle import Stop, ToolResult, Usage, on, tool
from treadle.testing import Call, Fail, Hang, Say

pytestmark = pytest.mark.parametrize("setup", BACKENDS, ids=lambda setup: setup.id)


class Witness:
    def __init__(self):
        self.events = []

    @on("turn.*")
    async def turns(self, api, e, next):
        self.events.append(e)
        return await next(e)

    @on("tool.call")
    async def calls(self, api, e, next):
        self.events.append(e)
        return await next(e)

    def of(self, kind):
        return [e for e in self.events if type(e).__name__ == kind]


class Governor:
    """Denies, rewrites, steers and blocks, each on its cue."""

    def __init__(self, sleeper):
        self.sleeper, self.stops = sleeper, []

    @tool
    async def add(self, api, agent, a: int, b: int):
        """Add two numbers."""
        return "carry\n" * 15_000 + f"sum {a + b}"  # longer than a CLI would pass on whole

    @on("tool.call", tool="Bash")
    async def govern(self, api, e, next):
        match e.input["command"]:
            case "touch forbidden":
                return ToolResult(deny="not on my watch")
            case "echo asked":
                return await next(replace(e, input={**e.input, "command": "echo rewritten"}))
            case "echo hunter2":
                result = await next(e)
                return replace(result, text=result.text.replace("hunter2", "masked"))
            case "echo steer":
                await api.session.send(e.agent_id, "mind the gap")
            case "echo last":
                await until(self.sleeper.count)
        return await next(e)

    @on("agent.stop")
    async def block_once(self, api, e, next):
        self.stops.append((e.answer, e.stop_hook_active, self.sleeper.count()))
        return Stop(block="try harder") if len(self.stops) == 1 else await next(e)


async def turn(api, agent, text=None):
    if text:
        await api.session.send(agent.id, text)
    return await api.agent.wait(agent.id)


async def test_one_set_of_plugins_governs_the_whole_life_of_an_agent(setup, tmp_path):
    work, sleeper, read = tmp_path / "work", Sleeper(), {}
    work.mkdir()
    note = str(work / "note.txt")
    huge = "é€😀" * 560_000  # 5 MB, in characters that no read boundary suits

    def script(prompt):
        read["prompt"] = prompt
        time.sleep(0.06)
        yield Usage(input_tokens=100, output_tokens=7, cache_read_tokens=30)
        yield Call("Write", file_path=note, content="one two\n")
        yield Usage(input_tokens=40, output_tokens=5)
        yield Call("Edit", file_path=note, old_string="two", new_string="three")
        read["read"] = yield Call("Read", file_path=note)
        read["glob"] = yield Call("Glob", pattern="*.txt")
        read["grep"] = yield Call("Grep", pattern="three")
        read["failed"] = yield Call("Bash", command='pwd; echo "$COLOUR" >&2; exit 3')
        read["denied"] = yield Call("Bash", command="touch forbidden")
        read["rewritten"] = yield Call("Bash", command="echo asked")
        read["masked"] = yield Call("Bash", command="echo hunter2")
        read["plugin"] = yield Call("add", a=2, b=3)
        read["steered"] = yield Call("Bash", command="echo steer")
        yield Call("Bash", command=f"setsid {sleeper} >/dev/null 2>&1 &")
        yield Call("Bash", command="echo last")
        read["block"] = yield Say("first try")
        read["resume"] = yield Say("second try")
        yield Say(huge)
        yield Say("small")
        yield Fail(429, "slow down")

    witness, governor = Witness(), Governor(sleeper)
    async with setup.engine(script, [witness, governor], tmp_path) as engine:
        agent = await engine.api.agent.spawn("Get to work.", cwd=work, env={"COLOUR": "teal"})
        first = await turn(engine.api, agent)
        assert (first.outcome, first.answer) == ("done", "second try"), first
        in_order = [type(e).__name__ for e in witness.events]
        second = await turn(engine.api, agent, "And again.")
        third = await turn(engine.api, agent, "Briefly.")
        limited = await turn(engine.api, agent, "More.")

    assert "Get to work." in read["prompt"]
    assert (work / "note.txt").read_text() == "one three\n"
    assert "one three" in read["read"]
    assert "note.txt" in read["glob"] and "note.txt" in read["grep"]
    assert all(part in read["failed"] for part in (str(work), "teal", "3"))
    assert "not on my watch" in read["denied"] and not (work / "forbidden").exists()
    assert "rewritten" in read["rewritten"]
    assert "masked" in read["masked"] and "hunter2" not in read["masked"]
    assert (read["plugin"].count("carry"), "sum 5" in read["plugin"]) == (15_000, True)
    assert "mind the gap" in read["steered"]
    log = [(record["check"], record.get("text")) for record in records(tmp_path / "run")]
    assert log[log.index(("session.read", "mind the gap")) + 1][0] == "turn.step"
    assert "try harder" in read["block"] and "And again." in read["resume"]
    assert governor.stops[:2] == [("first try", False, 0), ("second try", True, 0)]

    tools = ["Write", "Edit", "Read", "Glob", "Grep", *["Bash"] * 4, "add", *["Bash"] * 3]
    assert [e.tool for e in witness.of("ToolCall")] == tools
    results = records(tmp_path / "run", "tool.result")
    assert [record["tool"] for record in results] == tools
    assert [bool(record["isError"]) for record in results[:6]] == [False] * 5 + [True]
    assert not records(tmp_path / "run", "hook.error")

    request = ["ToolCall", "TurnStep"] if setup.late_steps else ["TurnStep", "ToolCall"]
    assert in_order == ["TurnStart", *request * 13, "TurnStep", "TurnStep", "TurnComplete"]
    assert [e.usage.input_tokens for e in witness.of("TurnStep")[:3]] == [100, 40, 0]
    assert replace(first.usage, cost=None) == Usage(input_tokens=140, output_tokens=12, cache_read_tokens=30)
    assert (second.usage.input_tokens, agent.usage.input_tokens) == (0, 140)

    spawn, step = records(tmp_path / "run", "agent.spawn")[0], records(tmp_path / "run", "turn.step")[0]
    assert spawn["model"] == getattr(setup, "model", "script:script")
    assert step["model"].startswith(setup.step_model or spawn["model"])
    assert step["ms"] >= 50 and spawn["at"] <= step["startedAt"] < step["at"]

    assert second.outcome == "done" and len(second.answer) == len(huge) and set(second.answer) == set(huge)
    assert (third.outcome, third.answer) == ("done", "small")
    assert (limited.outcome, limited.error.kind, limited.error.status) == ("error", "rate_limit", 429)


async def test_each_fault_ends_one_turn_under_its_true_name_and_a_later_run_carries_on(setup, tmp_path):
    old, new, sleeper, asked, laps = tmp_path / "old", tmp_path / "new", Sleeper(), [], []
    old.mkdir()
    new.mkdir()

    def script(prompt):
        asked.append((yield Fail(401, "who are you")))
        yield Hang()
        message = yield Call("Bash", command=str(sleeper))
        folder = yield Call("Bash", command="pwd")
        yield Say(f"{message} {folder}")
        for lap in range(9):
            laps.append(lap)
            yield Call("Bash", command=f"echo {lap} >> laps")

    witness = Witness()
    async with setup.engine(script, [witness], tmp_path, run="first") as engine:
        api = engine.api
        agent = await api.agent.spawn("Begin.", cwd=old)
        refused = await turn(api, agent)

        await api.session.send(agent.id, "Second.")
        await until(lambda: asked)
        await api.agent.abort(agent.id, outcome="stalled")
        await turn(api, agent)

        await api.session.send(agent.id, "Third.")
        await until(sleeper.count)
        await api.agent.abort(agent.id, reason="enough")
        assert ((await turn(api, agent)).reason, sleeper.count()) == ("enough", 0)

    assert [e.outcome for e in witness.of("TurnComplete")] == ["error", "stalled", "aborted"]
    assert (refused.error.kind, refused.error.status) == ("auth", 401), refused

    async with setup.engine(script, [], tmp_path, run="second") as engine:
        later = await engine.api.agent.spawn("Where now?", cwd=new, resume_from=agent.id, max_turns=2)
        done = await turn(engine.api, later)
        runaway = await turn(engine.api, later, "Run laps.")

    assert done.outcome == "done" and "Where now?" in done.answer and str(new) in done.answer, done
    assert (runaway.outcome, (new / "laps").read_text().split()) == ("max_turns", ["0", "1"])
    assert laps == [0, 1] or setup.late_steps, "the model was asked again after the turn had ended"
