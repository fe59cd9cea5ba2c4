"""OpenAI's chat completions, as opencode and the OpenAI client speak them."""

import time
from typing import Any
from uuid import uuid4

import orjson

from treadle._events.usage import Usage
from treadle.backends.scripted.script import Call, Fail, Refuse, Say
from treadle.backends.scripted.stub.dialect import Prompt, Request, Response, as_events, as_json, broken_off

_CODES = {
    401: "invalid_api_key",
    404: "model_not_found",
    413: "context_length_exceeded",
    429: "rate_limit_exceeded",
}


def read(request: Request) -> Prompt | Response:
    if not request.path.partition("?")[0].endswith("/chat/completions"):
        return Response(status=404)
    position, texts = 0, list[str]()
    for message in request.body["messages"]:
        content = message.get("content") or ""
        if message["role"] == "assistant":
            position, texts = position + 1, []
        elif message["role"] in ("user", "tool"):
            texts += [content] if isinstance(content, str) else [p["text"] for p in content if "text" in p]
    return Prompt(text="\n\n".join(texts), position=position)


def answer(request: Request, move: Call | Say, usage: Usage) -> Response:
    message: dict[str, Any] = {"role": "assistant", "content": None}
    if isinstance(move, Call):
        function = {"name": move.tool, "arguments": orjson.dumps(move.input).decode()}
        call = {"index": 0, "id": f"call_{uuid4().hex}", "type": "function", "function": function}
        message["tool_calls"], finish = [call], "tool_calls"
    elif isinstance(move, Refuse):
        message["refusal"], finish = move.text, "stop"
    else:
        message["content"], finish = move.text, "stop"
    # This API counts cached tokens within the prompt's.
    prompt = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
    counts = {
        "prompt_tokens": prompt,
        "prompt_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "completion_tokens": usage.output_tokens,
        "total_tokens": prompt + usage.output_tokens,
    }
    head = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": request.body["model"]}
    if not request.body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return as_json({**head, "object": "chat.completion", "choices": [choice], "usage": counts})
    head["object"] = "chat.completion.chunk"
    return as_events(
        [
            {**head, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {**head, "choices": [], "usage": counts},
            "[DONE]",
        ]
    )


def fail(request: Request, move: Fail) -> Response:
    if move.midstream:
        return broken_off(answer(request, Say("The first half"), Usage()), {"error": error_of(move)})
    return as_json({"error": error_of(move)}, move.status)


def error_of(move: Fail) -> dict[str, Any]:
    kind = "server_error" if move.status >= 500 else "invalid_request_error"
    code = move.code or _CODES.get(move.status)
    return {"message": move.message, "type": kind, "param": None, "code": code}
