"""OpenAI's Responses API, as Codex and the OpenAI client speak it."""

import time
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

import orjson

from treadle._events.usage import Usage
from treadle.backends.scripted.script import Call, Fail, Refuse, Say
from treadle.backends.scripted.stub import openai
from treadle.backends.scripted.stub.dialect import Prompt, Request, Response, as_events, as_json, broken_off

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")


def read(request: Request) -> Prompt | Response:
    if not request.path.partition("?")[0].endswith("/responses"):
        return Response(status=404)
    items = request.body["input"]
    position, texts = 0, list[str]()
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("role") == "assistant" or item.get("type") in _CALLS:
            position, texts = position + 1, []
        elif item.get("role") == "user":
            texts += _texts(item["content"])
        elif item.get("type") in _RESULTS:
            texts += _texts(item["output"])
    return Prompt(text="\n\n".join(texts), position=position)


def _texts(content: str | list[dict[str, Any]]) -> list[str]:
    return [content] if isinstance(content, str) else [part["text"] for part in content if "text" in part]


def answer(request: Request, move: Call | Say, usage: Usage) -> Response:
    item = _call(move) if isinstance(move, Call) else _message(move)
    # This API counts cached tokens within the input's.
    sent = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
    counts = {
        "input_tokens": sent,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": sent + usage.output_tokens,
    }
    head = {
        "id": f"resp_{uuid4().hex}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request.body["model"],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    whole = {**head, "status": "completed", "output": [item], "usage": counts}
    if not request.body.get("stream"):
        return as_json(whole)
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        *({**event, "output_index": 0} for event in _stream(item)),
        {"type": "response.completed", "response": whole},
    ]
    return as_events({**event, "sequence_number": number} for number, event in enumerate(events))


def _call(move: Call) -> dict[str, Any]:
    return {
        "type": "function_call",
        "id": f"fc_{uuid4().hex}",
        "status": "completed",
        "call_id": f"call_{uuid4().hex}",
        "name": move.tool,
        "arguments": orjson.dumps(move.input).decode(),
    }


def _message(move: Say) -> dict[str, Any]:
    text = {"type": "output_text", "text": move.text, "annotations": []}
    return {
        "type": "message",
        "id": f"msg_{uuid4().hex}",
        "status": "completed",
        "role": "assistant",
        "content": [{"type": "refusal", "refusal": move.text} if isinstance(move, Refuse) else text],
    }


def _stream(item: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The events that announce an item empty, fill it, and then give it whole."""
    opened, about = {**item, "status": "in_progress"}, {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield {"type": "response.output_item.added", "item": {**opened, "arguments": ""}}
        yield {"type": "response.function_call_arguments.delta", **about, "delta": item["arguments"]}
        yield {"type": "response.function_call_arguments.done", **about, "arguments": item["arguments"]}
    else:
        (part,) = item["content"]
        about["content_index"] = 0
        yield {"type": "response.output_item.added", "item": {**opened, "content": []}}
        kind, field = part["type"], "text" if "text" in part else "refusal"
        yield {"type": "response.content_part.added", **about, "part": {**part, field: ""}}
        yield {"type": f"response.{kind}.delta", **about, "delta": part[field], "logprobs": []}
        yield {"type": f"response.{kind}.done", **about, field: part[field], "logprobs": []}
        yield {"type": "response.content_part.done", **about, "part": part}
    yield {"type": "response.output_item.done", "item": item}


def fail(request: Request, move: Fail) -> Response:
    if not move.midstream:
        return openai.fail(request, move)
    error = openai.error_of(move)
    reported = {"code": error["code"] or error["type"], "message": move.message}
    failed = {"id": f"resp_{uuid4().hex}", "status": "failed", "output": [], "error": reported}
    event = {"type": "response.failed", "sequence_number": 1, "response": failed}
    return broken_off(answer(request, Say(""), Usage()), event)
