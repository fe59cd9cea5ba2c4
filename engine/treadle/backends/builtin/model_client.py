"""What the builtin loop needs of a model."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from treadle._events.results import ToolResult
from treadle._events.usage import Usage

MIN_CONTEXT = 1000


@dataclass(frozen=True)
class Limits:
    """In tokens. None leaves it to the model."""

    context: int | None
    output: int | None


@dataclass(frozen=True, kw_only=True)
class WantedCall:
    tool: str
    input: Mapping[str, Any]
    call_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Thought:
    """The response to one request. With no calls, the model has stopped."""

    model: str
    text: str = ""
    calls: Sequence[WantedCall] = ()
    usage: Usage = field(default_factory=Usage)
    is_empty: bool = False
    """The model neither called a tool nor answered."""


class ModelClient(Protocol):
    def connect(self) -> AbstractAsyncContextManager[object]: ...

    async def think(self, results: Sequence[ToolResult], messages: Sequence[str]) -> Thought:
        """One request. `results` answer the last thought's calls, in order, and are given only once."""
