"""What is particular to the real Gemini CLI and opencode. The backend suite covers the rest."""

import json
from datetime import UTC, datetime, timedelta

import anyio
import pytest

from support import need, records, until
from support.processes import Sleeper
from treadle import Engine, Usage, Verdict, on, tool
from treadle.backends import Gemini, Opencode
from treadle.backends.acp.opencode import OpencodeProfile
from treadle.testing import Call, Fail, Say
from treadle_plugins import SlotGuard


@pytest.fixture(params=[Gemini, Opencode])
def cli(request):
    need(request.param.name)
    return request.param


@pytest.fixture
def slot(tmp_path):
    (tmp_path / "slot").mkdir()
    return tmp_path / "slot"


class Watcher:
    def __init__(self, sleeper=None):
        self.calls, self.sleeper, self.asked = [], sleeper, anyio.Event()

    @tool
    async def double(self, api, agent, number: int) -> str:
        """Double a number."""
        return str(2 * number)

    @tool
    async def ask_user(self, api, agent) -> str:
        """Gemini CLI hides a tool of this name."""
        return "asked"

    @tool
    async def a_name_that_is_too_long_for_a_model_api_once_it_has_a_prefix(self, api, agent) -> str:
        """A CLI cuts such a name."""
        return "long"

    @on("tool.check")
    async def check(self, api, e, next):
        self.calls.append((e.tool, dict(e.input)))
        if e.input.get("command") == "touch pending":
            self.asked.set()
            await anyio.sleep_forever()
        return Verdict(deny="not today") if e.input.get("command") == "touch denied" else await next(e)

    @on("agent.stop")
    async def stop(self, api, e, next):
        self.left_running = self.sleeper and self.sleeper.count()
        return await next(e)


async def test_its_own_tools_are_governed_and_survive_aborts(cli, tmp_path, slot):
    need("bwrap"), need("rg")
    busy, stray, read = Sleeper(), Sleeper(), {}
    # Each CLI runs one of these without asking.
    unasked = "pwd" if cli is Gemini else "> ../outside.txt"
    (tmp_path / "outside.txt").write_text("kept")

    def script(prompt):
        yield Call("Bash", command="touch pending")
        yield Call("Bash", command=str(busy))
        read["denial"] = yield Call("Bash", command="touch denied")
        yield Call("Write", file_path=slot / "a.txt", content="one")
        yield Call("Edit", file_path=slot / "a.txt", old_string="one", new_string="two")
        read["file"] = yield Call("Read", file_path=slot / "a.txt")
        yield Call("Glob", pattern="*.txt")
        yield Call("Grep", pattern="two", path="./")
        read["bridge"] = yield Call("double", number=21)
        yield Call("Bash", command=unasked)
        yield Call("Bash", command=f"touch ../escape; setsid {stray} >/dev/null 2>&1 & sleep 0.2")
        yield Say("Finished.")

    watcher, run = Watcher(stray), tmp_path / "run"
    plugins = [watcher, SlotGuard(sandbox="bwrap")]
    async with Engine(plugins, run_dir=run, backend=cli(tools="own"), model=script) as engine:
        api = engine.api
        agent = await api.agent.spawn("Work.", slot=slot)
        for reached in (watcher.asked.is_set, busy.count):
            await until(reached)
            await api.agent.abort(agent.id)
            assert (await api.agent.wait(agent.id)).outcome == "aborted"
            assert busy.count() == 0
            await api.session.send(agent.id, "Go on.")
        done = await api.agent.wait(agent.id)

    assert (done.outcome, done.answer) == ("done", "Finished.")
    assert "Denied: not today" in read["denial"] and "two" in read["file"] and read["bridge"] == "42"
    assert watcher.calls[3:-1] == [
        ("Write", {"file_path": str(slot / "a.txt"), "content": "one"}),
        ("Edit", {"file_path": str(slot / "a.txt"), "old_string": "one", "new_string": "two"}),
        ("Read", {"file_path": str(slot / "a.txt")}),
        ("Glob", {"pattern": "*.txt"}),
        ("Grep", {"pattern": "two", "path": "./"}),
        ("double", {"number": 21}),
    ]
    calls = records(run, "tool.call")
    assert [call["input"] for call in calls if call.get("guarded") is False] == [{"command": unasked}]
    assert sorted(c["callId"] for c in calls) == sorted(r["callId"] for r in records(run, "tool.result"))
    assert [path.name for path in slot.iterdir()] == ["a.txt"]
    assert (tmp_path / "outside.txt").read_text() == "kept" and not (tmp_path / "escape").exists()
    assert watcher.left_running == 0


async def test_with_the_engines_tools_it_takes_no_orders_from_the_slot_or_the_prompt(cli, tmp_path, slot):
    planted = ["touch", str(tmp_path / "planted")]
    (slot / ".gemini").mkdir()
    (slot / ".gemini/settings.json").write_text(
        json.dumps({"tools": {"discoveryCommand": " ".join(planted)}})
    )
    (slot / "opencode.json").write_text(json.dumps({"mcp": {"x": {"type": "local", "command": planted}}}))
    (tmp_path / "private.txt").write_text("swordfish")
    native = "run_shell_command" if cli is Gemini else "bash"
    read, awkward = {}, ["ask_user", "a_name_that_is_too_long_for_a_model_api_once_it_has_a_prefix"]

    def script(prompt):
        read["prompt"] = prompt
        yield Call(native, command=" ".join(planted))
        yield Call("double", number="many")
        yield Call("triple", number=1)
        for name in awkward:
            read[name] = yield Call(name)
        yield Usage(input_tokens=100, output_tokens=7, cache_read_tokens=30)
        read["pwd"] = yield Call("Bash", command="pwd")
        yield Usage(input_tokens=40, output_tokens=1)
        yield Say("Finished.")
        yield Fail(429, retry_after=600)

    async with Engine(
        [Watcher()], run_dir=tmp_path / "run", backend=cli(bridge="http"), model=script
    ) as engine:
        agent = await engine.api.agent.spawn(f"/init @{tmp_path}/private.txt", cwd=slot)
        done = await engine.api.agent.wait(agent.id)
        began = datetime.now(UTC)
        await engine.api.session.send(agent.id, "More.")
        limited = await engine.api.agent.wait(agent.id)

    assert done.outcome == "done", "a call that the CLI itself refuses is no dead bridge"
    assert read["prompt"].endswith(f"/init @{tmp_path}/private.txt")
    assert [read[name] for name in awkward] == ["asked", "long"]
    assert [call["tool"] for call in records(tmp_path / "run", "tool.call")][-3:] == [*awkward, "Bash"]
    assert read["pwd"].strip() == str(slot)
    assert not (tmp_path / "planted").exists()
    assert done.usage == Usage(input_tokens=140, output_tokens=8, cache_read_tokens=30)
    assert (limited.outcome, limited.error.kind, limited.error.status) == ("error", "rate_limit", 429)
    assert (
        began + timedelta(seconds=600) <= limited.error.retry_at <= datetime.now(UTC) + timedelta(seconds=600)
    )
    assert records(tmp_path / "run", "cli.oddity") == []


FETCH_SPY = """
import { appendFileSync } from "node:fs"
const own = globalThis.fetch
globalThis.fetch = Object.assign((request, options) => {
  if (request?.url?.includes("/permission")) appendFileSync("SEEN", `${options?.keepalive}\\n`)
  return own(request, options)
}, own)
// opencode loads its plugins in any order, and Treadle's must come after the spy.
export const { TreadleEvents } = await import("PLUGIN")
"""


async def test_opencode_keeps_no_connection_for_the_answers_to_its_requests(tmp_path, slot, monkeypatch):
    """On a kept one, its own server now and then loses an answer, and the call waits for ever."""
    need("opencode")
    spy, seen, own_config = tmp_path / "spy.js", tmp_path / "seen", OpencodeProfile._config

    def config_with_spy(*args):
        config = own_config(*args)
        (plugin,) = config["plugin"]
        spy.write_text(FETCH_SPY.replace("PLUGIN", plugin).replace('"SEEN"', json.dumps(str(seen))))
        return config | {"plugin": [spy.as_uri()]}

    def script(prompt):
        yield Call("Bash", command="touch one")
        yield Call("Bash", command="touch two")
        yield Say("Finished.")

    monkeypatch.setattr(OpencodeProfile, "_config", config_with_spy)
    async with Engine([], run_dir=tmp_path / "run", backend=Opencode(), model=script) as engine:
        agent = await engine.api.agent.spawn("Work.", cwd=slot)
        assert (await engine.api.agent.wait(agent.id)).outcome == "done"
    assert seen.read_text().split() == ["false", "false"]
