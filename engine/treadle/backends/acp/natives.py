"""A CLI's own names for Claude Code's tools: what hooks see, and what a script's call is sent as."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from treadle._events.usage import Usage
from treadle.backends.scripted.script import Call, Fail, Say
from treadle.backends.scripted.stub.dialect import Dialect, Prompt, Request, Response


@dataclass(frozen=True)
class Native:
    name: str
    fields: Mapping[str, str]
    """From Claude Code's name for a field to the CLI's."""
    required: Mapping[str, Any] = field(default_factory=dict)
    """Fields that the CLI insists on and Claude Code does not have."""

    def theirs(self, input: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.required, **{to: input[name] for name, to in self.fields.items() if name in input}}

    def ours(self, input: Mapping[str, Any]) -> dict[str, Any]:
        return {name: input[at] for name, at in self.fields.items() if at in input}


@dataclass(frozen=True)
class Renamed:
    """A dialect in which a script's calls have the names that the CLI gave the model."""

    dialect: Dialect
    natives: Mapping[str, Native]
    prefix: str
    bridged: Mapping[str, str]

    def read(self, request: Request) -> Prompt | Response:
        return self.dialect.read(request)

    def answer(self, request: Request, move: Call | Say, usage: Usage) -> Response:
        if isinstance(move, Call) and move.tool in self.bridged:
            move = Call(self.prefix + self.bridged[move.tool], **move.input)
        elif isinstance(move, Call) and (native := self.natives.get(move.tool)):
            move = Call(native.name, **native.theirs(move.input))
        return self.dialect.answer(request, move, usage)

    def fail(self, request: Request, move: Fail) -> Response:
        # A retry meets the same failure, so there is nothing to wait for.
        response = self.dialect.fail(request, move)
        return replace(response, headers={**response.headers, "retry-after-ms": "0"})
