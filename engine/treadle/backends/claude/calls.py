"""The CLI's own tool calls, passed through the chain.

A chain wraps the run of its tool, and the CLI has only a callback before and one after. So the chain runs in
a task of its own, and its core tells the first callback to go ahead, then waits for the second.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint_if_cancelled

from treadle._events.events import ToolCall
from treadle._events.results import ToolResult
from treadle._events.sandbox import Sandbox
from treadle.backends.claude.outputs import Output, output_of
from treadle.backends.protocol import Host

_PATHS = ("file_path", "notebook_path", "path")
_MALFORMED = "InputValidationError|No such tool available"


class _Call:
    def __init__(self, host: Host, id: str, tool: str, input: Mapping[str, Any]) -> None:
        self._host, self._id, self._tool = host, id, tool
        self._sandbox = host.sandbox or Sandbox()
        self._given = input
        self._shown = {**input, **self._moved(input)}
        self._ran = ToolResult()
        self._output: Output | None = None
        self._refused = False
        self.decided, self.finished, self.done = anyio.Event(), anyio.Event(), anyio.Event()

        self.allowed: dict[str, Any] | None = None
        """The input to run with."""
        self.result = ToolResult()
        self.replacement: dict[str, Any] | None = None
        self.addition = ""
        """What hooks put after a result that cannot be replaced."""

    def finish(self, result: ToolResult, output: Output | None = None) -> None:
        denied = self.decided.is_set() and self.allowed is None
        if not (denied or self.finished.is_set()):
            self._ran, self._output = result, output
            self._refused = not self.decided.is_set()
            self.finished.set()

    async def run(self) -> None:
        self.result = await self._host.call(
            self._tool, self._shown, call_id=self._id, run=self._core, malformed=self._malformed
        )
        await checkpoint_if_cancelled()  # A denial that only says the turn is over is no rewrite.
        if self.finished.is_set() and (text := self.result.message) != self._ran.text:
            await self._rewrite_result(text)
        self.decided.set()
        self.done.set()

    @property
    def _malformed(self) -> bool:
        return self._refused and re.search(_MALFORMED, self._ran.text) is not None

    async def _rewrite_result(self, text: str) -> None:
        if self._output:
            self.replacement = self._output.replaced(text)
        elif text.startswith(kept := self._ran.text.rstrip()):
            self.addition = text.removeprefix(kept).strip()
        elif not await self._host.may_stand(self._ran.text, tool=self._tool, call_id=self._id):
            await anyio.sleep_forever()  # The CLI must get no answer before the turn has ended.
        elif self._refused:
            self.addition = text
        else:
            await self._cannot(f"the result of {'a failed' if self._ran.is_error else 'this'} {self._tool}")

    async def _core(self, call: ToolCall) -> ToolResult:
        if self._refused:
            # No rewrite would have saved a call that the model got wrong in form.
            if call.input != self._shown and not self._malformed:
                await self._cannot("the input of a call that Claude Code had already turned down")
            return self._ran
        if self.decided.is_set():
            await self._cannot("a second run of the call")
        if call.tool != self._tool or call.cwd != self._host.agent.cwd:
            await self._cannot("the tool or the folder of a call")
        allowed = dict(call.input)
        for key in _PATHS:
            if key in self._given and allowed.get(key) == self._shown[key]:
                allowed[key] = self._given[key]
            elif key in allowed:
                inside = self._sandbox.inside(call.cwd / allowed[key])
                if inside is None:
                    await self._cannot(f"the path {allowed[key]}, which the container does not have")
                allowed[key] = str(inside)
        self.allowed = allowed
        self.decided.set()
        await self.finished.wait()
        return self._ran

    async def _cannot(self, what: str) -> None:
        self._host.cannot_rewrite(self._id, what)
        await anyio.sleep_forever()  # The CLI must get no answer before the turn has ended.

    def _moved(self, input: Mapping[str, Any]) -> dict[str, str]:
        """The host's names for the paths of a call in a container."""
        if not self._sandbox.container:
            return {}
        cwd = self._sandbox.inside(self._host.agent.cwd) or Path("/")
        paths = {key: cwd / input[key] for key in _PATHS if isinstance(input.get(key), str)}
        return {key: str(self._sandbox.outside(path) or path) for key, path in paths.items()}


class Calls:
    tasks: TaskGroup
    """Where the chains run. The reply owns it, so that they are cancelled with the turn."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._open: dict[str, _Call] = {}

    async def before(self, id: str, tool: str, input: Mapping[str, Any]) -> dict[str, Any]:
        if tool == "Agent":
            # In the background its work would be cut off by the stop; isolated, it would leave the slot.
            input = {key: input[key] for key in input if key != "isolation"} | {"run_in_background": False}
        call = self._start(id, tool, input)
        await call.decided.wait()
        if call.allowed is None:
            return {"permissionDecision": "deny", "permissionDecisionReason": call.result.message}
        return {"permissionDecision": "allow", "updatedInput": call.allowed}

    async def after(self, id: str, tool: str, response: object) -> dict[str, Any]:
        """A tool has succeeded, and its result can still be replaced."""
        output = output_of(tool, response) if isinstance(response, dict) else None
        if output is None or (call := self._open.get(id)) is None:
            return {}
        text = output.text
        if output.whole_in and (screened := await self._host.before_cut(text, tool=tool)) is not None:
            # The CLI's own cut may have left half of a secret at the end, so that end is never shown.
            kept = screened[: len(screened) // 2]
            text = f"{kept}\n[The rest is left out. The whole output is in {output.whole_in}]"
            call.replacement = output.replaced(text)
        call.finish(ToolResult(text=text), output)
        await call.done.wait()
        return {"updatedToolOutput": call.replacement} if call.replacement else {}

    def finished(self, id: str, result: ToolResult) -> None:
        """The stream shows a result. It is the only word of a call that failed or that the CLI refused."""
        if call := self._open.get(id):
            call.finish(result)

    async def close(self, id: str, tool: str, input: Mapping[str, Any], text: str) -> str:
        """The model is about to read `text` as the result. Returns what hooks add to it."""
        # The CLI turns some calls down before it asks, such as an Edit whose text is not in the file.
        call = self._open.get(id) or self._start(id, tool, input)
        # The stream comes first for a call that ran, so this is the result only of one that did not.
        call.finish(ToolResult(text=text, is_error=True))
        await call.done.wait()
        del self._open[id]
        return call.addition

    def _start(self, id: str, tool: str, input: Mapping[str, Any]) -> _Call:
        call = self._open[id] = _Call(self._host, id, tool, input)
        self.tasks.start_soon(call.run)
        return call
