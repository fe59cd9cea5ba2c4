"""The tool calls of one prompt: a permission request becomes a `tool.call`, and the rest are observed."""

from dataclasses import dataclass, field

import anyio
from acp.schema import ToolCallUpdate
from anyio.abc import TaskGroup, TaskStatus

from treadle._events.events import ToolCall
from treadle._events.frozen import freeze
from treadle._events.results import ToolResult
from treadle._tools.hint import with_hint
from treadle.backends.acp.profile import Profile
from treadle.backends.acp.report import Action, Report
from treadle.backends.bridge.server import Bridge
from treadle.backends.protocol import Host

UNFINISHED = ToolResult(text="The agent stopped before this call had finished.", is_error=True)
UNJUDGEABLE = ToolResult(deny="the request for permission did not say what the call would touch.")
INPUT_TIMEOUT = 30


@dataclass
class _Call:
    report: Report
    request: int
    asked: bool = False
    allowed: list[Action] = field(default_factory=list)
    shown: anyio.Event = field(default_factory=anyio.Event)
    ended: anyio.Event = field(default_factory=anyio.Event)


class Calls:
    def __init__(self, host: Host, profile: Profile, bridge: Bridge, tasks: TaskGroup) -> None:
        self._host, self._profile, self._bridge, self._tasks = host, profile, bridge, tasks
        self._calls: dict[str, _Call] = {}
        self.refusals: list[str] = []
        """What the model is to read in place of the calls that did not run."""
        self.ran_commands = False

    def update(self, update: ToolCallUpdate, *, starts: bool) -> None:
        call = self._call(update, starts=starts)
        if call.ended.is_set():
            return
        call.report.merge(update)
        if self._profile.shows_input(call.report):
            call.shown.set()
        if call.report.result is not None:
            self._end(call)

    def sweep(self) -> None:
        """End the calls that the agent left open."""
        for call in self._calls.values():
            if not call.ended.is_set():
                self._end(call)

    async def permit(self, request: ToolCallUpdate) -> bool:
        call = self._call(request, starts=True)
        call.report.merge(request)
        if self._profile.bridged(call.report, self._bridge.tools):
            return True  # The bridge passes it through the chain.
        call.asked = True
        with anyio.move_on_after(INPUT_TIMEOUT):
            if not self._profile.shows_input(call.report):
                await call.shown.wait()
        if call.ended.is_set():
            return False
        actions = self._profile.actions(call.report) if self._profile.shows_input(call.report) else []
        if not actions:
            await self._tasks.start(self._judge, call, None)
            return False
        # An agent may ask twice about one call. Only what is new needs judging.
        for action in actions:
            if action not in call.allowed and not await self._tasks.start(self._judge, call, action):
                return False
        return True

    async def _judge(self, call: _Call, action: Action | None, *, task_status: TaskStatus[bool]) -> None:
        """Run the chain around the CLI's own run of the tool, and report early whether that may start."""
        report, host = call.report, self._host
        call_id = f"{report.id}.{len(call.allowed)}" if call.allowed else report.id
        tool, input = action or report.verbatim
        ran: ToolResult | None = None
        stuck = False

        async def run(final: ToolCall) -> ToolResult:
            nonlocal ran, stuck
            if action is None:
                return UNJUDGEABLE
            if action in call.allowed or (final.tool, final.input) != (tool, freeze(input)):
                stuck = True
                host.cannot_rewrite(call_id, "a second run" if action in call.allowed else "the input")
                return ToolResult(deny="a hook's rewrite of this call cannot be applied.")
            call.allowed.append(action)
            task_status.started(not call.ended.is_set())
            await call.ended.wait()
            ran = report.result or UNFINISHED
            return ran

        result = await host.call(tool, input, call_id=call_id, run=run)
        if action not in call.allowed:
            self.refusals += self._forgotten(call)
            self.refusals.append(f"{result.message}\nThe call was: {tool} {input!r:.300}")
            task_status.started(False)
        elif ran and not stuck and result not in (ran, with_hint(ran, host.sandbox, host.agent.slot)):
            host.cannot_rewrite(call_id, "the result")

    def _forgotten(self, refused: _Call) -> list[str]:
        """The results that the model would never read. One may hold a steering message."""
        if self.refusals or not self._profile.forgetful:
            return []
        beside = (call.report for call in self._calls.values() if call.request == refused.request)
        return [f"Your call {r.title!r} ended. {r.text}".strip() for r in beside if r.result]

    def _call(self, update: ToolCallUpdate, *, starts: bool) -> _Call:
        """Some providers number each response's calls from 0, so an id that has ended can start again."""
        id = update.tool_call_id
        if id not in self._calls or (starts and self._calls[id].ended.is_set()):
            self._calls[id] = _Call(Report(id), self._profile.requests)
        return self._calls[id]

    def _end(self, call: _Call) -> None:
        report = call.report
        call.shown.set()
        call.ended.set()
        rejected = self._profile.rejection(report)
        if tool := self._profile.bridged(report, self._bridge.tools):
            # A refusal ends the prompt, and with it the calls beside the refused one.
            if report.result and rejected != "input" and not self.refusals:
                self._bridge.account(tool, None if rejected else report.input or None, report.text)
            return
        self.ran_commands |= report.kind == "execute" and bool(call.allowed or not (call.asked or rejected))
        if not call.asked:
            result = ToolResult(text=report.text, is_error=True) if rejected else report.result or UNFINISHED
            for tool, input in self._profile.actions(report) or [report.verbatim]:
                self._host.observed(tool, input, result, call_id=report.id)
