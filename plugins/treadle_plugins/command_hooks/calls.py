"""One tool call, with the hooks before and after it."""

import os
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio

from treadle import Api, Sandbox, ToolCall, ToolResult, UserAsk
from treadle_plugins.command_hooks.reply import HALTED, Reply, paragraphs
from treadle_plugins.command_hooks.responses import FILE_TOOLS, Original, replaced_text, response
from treadle_plugins.command_hooks.running import Runner

_PATHS = ("file_path", "notebook_path")


async def call_with_hooks(
    runner: Runner, e: ToolCall, run: Callable[[ToolCall], Awaitable[ToolResult]]
) -> ToolResult:
    """Every call gets its two lines in the transcript, however it ends."""
    call = _described(e, runner.sandbox)
    runner.transcript.add_call(e.call_id, call["tool_name"], call["tool_input"])
    result, tool_response = ToolResult(text="The call was interrupted.", is_error=True), None
    try:
        result, tool_response = await _around(runner, e, run)
    finally:
        runner.transcript.add_result(e.call_id, result, tool_response)
    return result


async def _around(
    runner: Runner, e: ToolCall, run: Callable[[ToolCall], Awaitable[ToolResult]]
) -> tuple[ToolResult, object]:
    """The result, and the same as a `tool_response` if the call succeeded."""
    api, call = runner.api, _described(e, runner.sandbox)
    before = await runner.fire("PreToolUse", call["tool_name"], **call)
    if before.halt:
        await api.agent.abort(e.agent_id, HALTED, before.halt)
    if refusal := before.halt or before.block:
        return ToolResult(deny=paragraphs(refusal, before.context)), None
    if before.input is not None and before.input != call["tool_input"]:
        e = replace(e, input=_on_the_host(before.input, runner.sandbox))
        call = _described(e, runner.sandbox)
    if before.ask and not await _approved(api, e, before.ask):
        return ToolResult(deny=f"{before.ask}\n\nThis call needs a person's yes, and got none."), None

    original = await _original(runner, call)
    started = time.monotonic()
    result = await run(e)
    call["duration_ms"] = round((time.monotonic() - started) * 1000)
    if result.deny is not None:
        return result, None
    if result.is_error:
        tool_response = None
        after = await runner.fire(
            "PostToolUseFailure", call["tool_name"], **call, error=result.text, is_interrupt=False
        )
    else:
        parts = (e.tool, call["tool_input"], result.text, original)
        # To compare two versions of a large file takes long enough to hold up the other agents.
        tool_response = await anyio.to_thread.run_sync(response, *parts) if original else response(*parts)
        after = await runner.fire("PostToolUse", call["tool_name"], **call, tool_response=tool_response)
    if after.halt:
        await api.agent.abort(e.agent_id, HALTED, after.halt)
        return result, tool_response
    if after.output not in (None, tool_response):
        result, tool_response = replace(result, text=replaced_text(result.text, after.output)), after.output
    return await _with_feedback(api, e, result, before, after), tool_response


async def _original(runner: Runner, call: Mapping[str, Any]) -> Original | None:
    """It takes a process to read the file, so that is done only when a hook will get it."""
    tool, input = call["tool_name"], call["tool_input"]
    path = input.get("file_path")
    if tool not in FILE_TOOLS or not isinstance(path, str) or "\0" in path:
        return None
    return await runner.original(path) if runner.matching("PostToolUse", tool, input) else None


async def _with_feedback(
    api: Api, e: ToolCall, result: ToolResult, before: Reply, after: Reply
) -> ToolResult:
    if not (feedback := paragraphs(before.context, after.block or "", after.context)):
        return result
    feedback = f"From the project's hooks: {feedback}"
    if api.agent.backend(api.agent.get(e.agent_id).backend).abilities.rewrites_result:
        return replace(result, text=paragraphs(result.text, feedback))
    await api.session.send(e.agent_id, feedback)
    return result


async def _approved(api: Api, e: ToolCall, why: str) -> bool:
    question = f"{why}\nAllow {e.tool} with {dict(e.input)}?"
    ask = UserAsk(agent_id=e.agent_id, question=question, choices=("yes", "no"), kind="approval", call=e)
    answer = await api.emit(ask)
    return (answer.text or "").strip().lower() in ("y", "yes")


def _described(call: ToolCall, sandbox: Sandbox) -> dict[str, Any]:
    """Hooks match on absolute paths, and on `mcp__SERVER__TOOL` for an MCP server's tools."""
    input = dict(call.input)
    if call.tool == "Edit":
        input.setdefault("replace_all", False)
    for key in _PATHS:
        if isinstance(given := input.get(key), str) and "\0" not in given:
            path = Path(os.path.normpath(call.cwd / os.path.expanduser(given)))  # noqa: PTH111
            input[key] = str(sandbox.inside(path) or path)
    prefix = "mcp__" if "__" in call.tool and not call.tool.startswith("mcp__") else ""
    return {"tool_name": prefix + call.tool, "tool_input": input, "tool_use_id": call.call_id}


def _on_the_host(input: Mapping[str, Any], sandbox: Sandbox) -> dict[str, Any]:
    """An input that a hook has written, perhaps inside a container."""
    paths = {key: Path(input[key]) for key in _PATHS if isinstance(input.get(key), str)}
    return {**input, **{key: str(sandbox.outside(path) or path) for key, path in paths.items()}}
