"""The way of a tool call, which is the same on every backend.

tool.call hooks -> the tool's schema -> tool.check -> the tool -> tool.call hooks -> model.read
"""

import time
import traceback
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import anyio

from treadle._agents.context import SessionContext
from treadle._errors import describe, unknown
from treadle._events.events import ToolCall, ToolCheck
from treadle._events.results import ToolResult
from treadle._events.sandbox import real
from treadle._process.limits.wording import file_size_note
from treadle._tasks import is_crash
from treadle._tools import workbench
from treadle._tools.hint import with_hint

if TYPE_CHECKING:
    from treadle._agents.host import AgentHost

Runner = Callable[[ToolCall], Awaitable[ToolResult]]


class ToolCalls:
    """Owns the notes that wait for one agent's next result, and whether it has ever called a tool."""

    def __init__(self, context: SessionContext, host: "AgentHost") -> None:
        self._context, self._host, self._agent = context, host, host.agent
        self._slot = host.agent.slot and real(host.agent.slot)
        self.limit_notes: list[str] = []
        self.has_called = False

    async def call(
        self, tool: str, input: Mapping[str, Any], *, call_id: str, run: Runner | None, malformed: bool
    ) -> ToolResult:
        host, agent, hooks = self._host, self._agent, self._context.hooks
        first = final = ToolCall(
            agent_id=agent.id, call_id=call_id, tool=tool, input=input, cwd=agent.cwd, slot=self._slot
        )
        turn, started = host.turn, time.monotonic()
        # The end of the turn may cancel the call anywhere, so `result` is always fit for the model to read.
        result = ToolResult(deny="The turn ended before this call could run.")

        async def core(e: ToolCall) -> ToolResult:
            nonlocal final, result
            final = e
            check = ToolCheck(**{**vars(e), "slot": self._slot})
            # A CLI has held the model's input to its own schema, but it has not seen a hook's rewrite.
            is_unjudged = run is None or (e.input != first.input and not malformed)
            problem = self._input_problem(e, runs_in_cli=run is not None) if is_unjudged else None
            if problem or malformed:
                verdict = await host.toolset.check(check)
            else:
                verdict = await hooks.emit(check, host.toolset.check)
            if verdict.deny is not None:
                return ToolResult(deny=verdict.deny)
            if problem:
                return ToolResult(text=problem, is_error=True)
            await anyio.lowlevel.checkpoint_if_cancelled()  # A hook may have aborted the agent.
            result = ToolResult(text="The turn ended during this call, which may have acted.", is_error=True)
            return await self._explained(await (run or self._run)(e), e.tool)

        host.observe("tool.call", callId=call_id, tool=tool, input=first.input)
        try:
            if turn.thinking:
                host.stopwatch.pause()
                with host.in_hooks(), turn.calls.enter():
                    unscreened = await hooks.emit(first, core)
                    result = await host.screen.result(unscreened, final.tool)
        finally:
            rewritten = {"input": final.input} if final.input != first.input else {}
            ms = round((time.monotonic() - started) * 1000)
            self.record_result(call_id, final.tool, result, ms=ms, **rewritten)
        return result

    def record_result(self, call_id: str, tool: str, result: ToolResult, **more: object) -> None:
        self.has_called = True
        self._host.observe(
            "tool.result",
            callId=call_id,
            tool=tool,
            isError=result.is_error,
            deny=result.deny,
            text=result.text,
            **more,
        )

    def _input_problem(self, e: ToolCall, *, runs_in_cli: bool) -> str | None:
        if e.tool in workbench.NAMES:
            return workbench.input_problem(e.tool, e.input, more_fields=runs_in_cli)
        offered = self._context.tools.get(e.tool)
        try:
            return offered.input_problem(e.input) if offered else None
        except Exception as error:  # A validator of the plugin's own has crashed.
            return self._crashed(e, error).text

    async def _run(self, e: ToolCall) -> ToolResult:
        host, offered = self._host, self._context.tools.get(e.tool)
        if offered is None and e.tool not in workbench.NAMES:
            names = (spec.name for spec in host.tools(engine=True))
            return ToolResult(text=unknown("tool", e.tool, names), is_error=True)
        try:
            if offered:
                return await offered.run(self._agent, e.input)
            return await host.workbench.run(e, host.screen.before_cut(e))
        except BaseException as error:
            if not is_crash(error):
                raise
            return self._crashed(e, error)

    def _crashed(self, e: ToolCall, error: BaseException) -> ToolResult:
        trace = "".join(traceback.format_exception(error))
        self._host.observe(
            "tool.error", callId=e.call_id, tool=e.tool, error=describe(error), traceback=trace
        )
        text = f"The tool {e.tool} failed. The cause is in the operator's log."
        return ToolResult(text=text, is_error=True)

    async def _explained(self, result: ToolResult, tool: str) -> ToolResult:
        """Few programs show why a proxy turned them down or what limit they met, so the engine says it."""
        host = self._host
        if tool == "Bash":
            result = with_hint(result, host.sandbox, self._agent.slot)
        if tool not in ("Bash", "WebFetch") or result.deny is not None:
            return result
        notes, self.limit_notes = self.limit_notes, []
        notes.append(file_size_note(host.sandbox, result.text))
        notes.append(host.network.take_refusals() if host.network else "")
        if not (refusals := "\n".join(filter(None, dict.fromkeys(notes)))):
            return result
        if not host.abilities.rewrites_result:
            host.send(await host.screen.text_or_notice(refusals, "message"))
            return result
        return replace(result, text=f"{result.text.rstrip()}\n{refusals}")
