"""A request's time is the model's alone, whenever its backend reports it."""

from contextlib import nullcontext
from dataclasses import dataclass

import pytest

from support import records
from treadle import Engine, ToolResult, Usage, on
from treadle.backends import Abilities
from treadle.testing import FakeClock


@dataclass
class TwoRequests:
    """Its model takes 3 s and then 5 s, around a call of a minute."""

    clock: FakeClock
    late_steps: bool
    name, abilities = "two-requests", Abilities()

    def check(self, model, env, sandbox):
        return []

    def conversation(self, host):
        self.host = host
        return self

    def connect(self):
        return nullcontext()

    async def reply(self, text):
        await self.clock.advance(3)
        if not self.late_steps:
            await self.host.step("", Usage())
        await self.host.call("Read", {"file_path": "x"}, run=self.slow_tool)
        if self.late_steps:
            await self.host.step("", Usage())
        await self.clock.advance(5)
        await self.host.step("", Usage(), model="routed")
        return "done"

    async def slow_tool(self, e):
        await self.clock.advance(60)
        return ToolResult()


@dataclass
class SlowHook:
    clock: FakeClock

    @on("turn.step")
    async def dawdle(self, api, e, next):
        await self.clock.advance(600)
        await next(e)


@pytest.mark.parametrize("late_steps", [False, True])
async def test_a_request_is_timed_without_tools_and_hooks(tmp_path, late_steps):
    clock = FakeClock()
    backend = TwoRequests(clock, late_steps)
    async with Engine([SlowHook(clock)], run_dir=tmp_path, backend=backend, clock=clock) as engine:
        await engine.api.agent.wait((await engine.api.agent.spawn("Go.", model="asked")).id)

    steps = [(r["model"], r["startedAt"][11:], r["ms"]) for r in records(tmp_path, "turn.step")]
    assert steps == [("asked", "00:00:00.000Z", 3000), ("routed", "00:11:03.000Z", 5000)]
