"""What the scripted model needs to know of one model API."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import orjson

from treadle._events.usage import Usage
from treadle.backends.scripted.script import Call, Fail, Say


@dataclass(frozen=True, kw_only=True)
class Request:
    path: str
    """With its query."""
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: Any


@dataclass(frozen=True, kw_only=True)
class Response:
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    cut_at: int | None = None
    """The connection is closed after so many bytes of the body."""


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """A request that the script answers. One that equals the last is a retry, and gets the same move."""

    text: str
    """What is new to the model: tool results and messages since it last spoke."""
    position: int
    """How many times the model has spoken."""
    subagent: str | None = None


class Dialect(Protocol):
    """A module with these three functions will do. It may also have `pages`: JSON to GET, by path."""

    def read(self, request: Request) -> Prompt | Response:
        """What the script is to read, or the answer to a side call, which plays no move."""

    def answer(self, request: Request, move: Call | Say, usage: Usage) -> Response: ...

    def fail(self, request: Request, move: Fail) -> Response:
        """The server adds the headers about retrying."""


def as_json(body: object, status: int = 200) -> Response:
    return Response(status=status, headers={"content-type": "application/json"}, body=orjson.dumps(body))


def as_events(events: Iterable[Mapping[str, Any] | str]) -> Response:
    """Server-sent events. Each is named after its `type`, if it has one; a string is sent as it is."""

    def frame(event: Mapping[str, Any] | str) -> bytes:
        if isinstance(event, str):
            return f"data: {event}\n\n".encode()
        name = f"event: {event['type']}\n" if "type" in event else ""
        return name.encode() + b"data: " + orjson.dumps(event) + b"\n\n"

    return Response(headers={"content-type": "text/event-stream"}, body=b"".join(map(frame, events)))


def broken_off(stream: Response, error: Mapping[str, Any]) -> Response:
    """The first event of `stream`, and then `error`."""
    first, gap, _ = stream.body.partition(b"\n\n")
    return replace(stream, body=first + gap + as_events([error]).body)
