"""Google's generateContent API, as Gemini CLI speaks it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from treadle._events.usage import Usage
from treadle.backends.scripted.script import Call, Fail, Say
from treadle.backends.scripted.stub.dialect import Prompt, Request, Response, as_events, as_json

# The CLI wraps what a tool said. A script reads the text alone, as it does on every other backend.
_OUTPUT = re.compile(r"<untrusted_context>\n(.*)\n</untrusted_context>", re.DOTALL)
_ERROR = re.compile(r"MCP tool .* with response: (\[\{\"functionResponse\".*\])", re.DOTALL)


def read(request: Request) -> Prompt | Response:
    method = request.path.partition("?")[0].rpartition(":")[2]
    if method == "countTokens":
        return as_json({"totalTokens": 1})
    if method == "generateContent":  # Summaries and other side calls are not streamed.
        return as_json(_candidate({"text": "done"}))
    if method != "streamGenerateContent":
        return Response(status=404)
    position, texts = 0, list[str]()
    for content in request.body["contents"]:
        if content["role"] == "model":
            position, texts = position + 1, []
        else:
            texts += _texts(content["parts"])
    return Prompt(text="\n\n".join(texts), position=position)


def _texts(parts: list[dict[str, Any]]) -> Iterator[str]:
    for part in parts:
        if "functionResponse" in part:
            response = part["functionResponse"]["response"]
            text = response.get("output") or response.get("error", "")
            if error := _ERROR.fullmatch(text):
                inner = json.loads(error[1])[0]["functionResponse"]["response"]
                yield from _texts(inner.get("content", [{"text": text}]))
            else:
                yield output[1] if (output := _OUTPUT.fullmatch(text)) else text
        elif "text" in part and not part["text"].startswith("<session_context>"):
            yield part["text"]


def answer(request: Request, move: Call | Say, usage: Usage) -> Response:
    part: dict[str, Any]
    if isinstance(move, Call):
        part = {"functionCall": {"name": move.tool, "args": move.input}}
    else:
        part = {"text": move.text}
    # This API counts cached tokens within the prompt's, and has no count of cache writes.
    prompt = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
    counts = {
        "promptTokenCount": prompt,
        "cachedContentTokenCount": usage.cache_read_tokens,
        "candidatesTokenCount": usage.output_tokens,
        "totalTokenCount": prompt + usage.output_tokens,
    }
    return as_events([{**_candidate(part), "usageMetadata": counts}])


def _candidate(part: dict[str, Any]) -> dict[str, Any]:
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def fail(request: Request, move: Fail) -> Response:
    error: dict[str, Any] = {"code": move.status, "message": move.message}
    if move.retry_after is not None:  # This API gives the wait in the body.
        kind = "type.googleapis.com/google.rpc.RetryInfo"
        error["details"] = [{"@type": kind, "retryDelay": f"{move.retry_after:g}s"}]
    return as_json({"error": error}, move.status)
