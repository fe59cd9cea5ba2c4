"""Anthropic's Messages API, as Claude Code and the Anthropic client speak it."""

import re
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

import orjson

from treadle._events.usage import Usage
from treadle.backends.bridge import NAME
from treadle.backends.scripted.script import Call, Fail, Refuse, Say
from treadle.backends.scripted.stub.dialect import Prompt, Request, Response, as_events, as_json, broken_off

_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_RELAYED = re.compile(
    r"hook additional context: (.*?)(?=\n\nThe user |\n</system-reminder>|\Z)"
    r"|new message while you were working:\n(.*?)(?=\n\nThis is how Claude Code|\n</system-reminder>|\Z)",
    re.DOTALL,
)


def read(request: Request) -> Prompt | Response:
    path = request.path.partition("?")[0]
    if path.endswith("/count_tokens"):
        return as_json({"input_tokens": 1})
    if not path.endswith("/messages"):
        return Response(status=404)
    if _is_side_call(request):
        return answer(request, Say("done"), Usage())
    messages = request.body["messages"]
    spoken = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    new = messages[spoken[-1] + 1 :] if spoken else messages
    return Prompt(
        text="\n\n".join(text for message in new for text in _read(message)),
        position=len(spoken),
        subagent=request.headers.get("x-claude-code-agent-id"),
    )


def _is_side_call(request: Request) -> bool:
    """Claude Code also asks for titles and summaries. Those have no tools, and are not told of a folder."""
    ours = request.body.get("tools") or "working directory" in str(request.body)
    return "x-claude-code-session-id" in request.headers and not ours


def _read(message: dict[str, Any]) -> Iterator[str]:
    """A message without Claude Code's own reminders, so that a script reads the same on every backend."""
    for text in _texts(message["content"]):
        if message["role"] == "user" and not text.startswith("<system-reminder>"):
            yield text
        else:
            yield from (added or steered for added, steered in _RELAYED.findall(text))


def _texts(content: str | list[dict[str, Any]]) -> Iterator[str]:
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "tool_result":
            yield from _texts(block.get("content", ""))
        elif block["type"] == "text":
            yield block["text"]


def answer(request: Request, move: Call | Say, usage: Usage) -> Response:
    block: dict[str, Any]
    if isinstance(move, Call):
        offered = [tool["name"] for tool in request.body.get("tools", ())]
        name = bridged if (bridged := f"mcp__{NAME}__{move.tool}") in offered else move.tool
        block = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": name, "input": move.input}
        empty, stop = {**block, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": orjson.dumps(move.input).decode()}
    else:
        block = {"type": "text", "text": move.text}
        empty, stop = {**block, "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": move.text}
    counts = {
        "input_tokens": usage.input_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
    }
    output = {"output_tokens": usage.output_tokens}
    ending: dict[str, Any] = {"stop_reason": stop, "stop_sequence": None}
    if isinstance(move, Refuse):
        details = {"type": "refusal", "category": None, "explanation": move.text}
        ending |= {"stop_reason": "refusal", "stop_details": details}
        block, delta = empty, {**delta, "text": ""}
    head = {
        "type": "message",
        "id": f"msg_{uuid4().hex}",
        "role": "assistant",
        "model": request.body["model"],
    }
    if not request.body.get("stream"):
        return as_json({**head, "content": [block], **ending, "usage": counts | output})
    # As in the real API, the count of output tokens is a placeholder until `message_delta`.
    opening = {**head, "content": [], **dict.fromkeys(ending), "usage": {**counts, "output_tokens": 1}}
    return as_events(
        [
            {"type": "message_start", "message": opening},
            {"type": "content_block_start", "index": 0, "content_block": empty},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": output},
            {"type": "message_stop"},
        ]
    )


def fail(request: Request, move: Fail) -> Response:
    error = {"type": move.code or _ERRORS.get(move.status, "api_error"), "message": move.message}
    body = {"type": "error", "error": error}
    if move.midstream:
        return broken_off(answer(request, Say(""), Usage()), body)
    return as_json(body, move.status)
