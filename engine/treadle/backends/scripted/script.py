"""Scripts, which stand in for the model and for nothing else."""

from collections.abc import Generator, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import orjson

from treadle._errors import SetupError, describe
from treadle._events.events import Model, Script
from treadle._events.usage import Usage
from treadle._importing import attribute, load_module
from treadle.backends.protocol import BackendError


@dataclass(frozen=True, init=False)
class Call:
    """The model calls a tool, and reads its result."""

    tool: str
    input: Mapping[str, Any]

    def __init__(self, tool: str, /, **input: Any) -> None:
        vars(self).update(tool=tool, input=input)


@dataclass(frozen=True)
class Say:
    """The model stops with this answer, and reads the block or message that follows, if one does."""

    text: str


@dataclass(frozen=True)
class Refuse(Say):
    """The model's provider refuses to answer, with this explanation."""


@dataclass(frozen=True)
class Fail:
    """The model's API answers with an HTTP error."""

    status: int = 500
    message: str = "scripted failure"
    retry_after: float | None = None
    _: KW_ONLY
    code: str | None = None
    """The API's own name for the error, where the status does not imply it."""
    transient: bool = False
    """The client is free to ask again, and then gets the script's next move."""
    midstream: bool = False
    """It comes as an event in an answer that has begun, and is transient."""


@dataclass(frozen=True)
class Cut:
    """The connection is lost in the middle of an answer. A client that asks again gets the next move."""


@dataclass(frozen=True)
class Hang:
    """The model never answers."""


Move = Call | Say | Fail | Cut | Hang


def is_transient(move: Move) -> bool:
    return isinstance(move, Cut) or (isinstance(move, Fail) and (move.transient or move.midstream))


def is_script(model: Model | None) -> bool:
    return callable(model) or (model is not None and model.startswith("script:"))


def resolve_model(model: Model | None, cwd: Path) -> Model | None:
    """Turn `script:FILE:FUNCTION` or `script:MODULE:FUNCTION` into that function."""
    if not (isinstance(model, str) and model.startswith("script:")):
        return model
    where, _, name = model.removeprefix("script:").rpartition(":")
    if not where:
        raise SetupError(f"the model {model!r} must name a file and a function, as in script:agent.py:work")
    if not callable(script := attribute(load_module(where, cwd), name)):
        raise SetupError(f"the model {model!r} is not a function")
    return script


class Player:
    """Plays one script for one agent.

    What the script reads is kept in `home`. The same script, resumed from an earlier run, is fed that again
    to find its place; no tool runs meanwhile.
    """

    def __init__(self, script: Script, home: Path) -> None:
        self._script = script
        self._moves: Generator[Any, str, Any] | None = None
        self._journal = home / "script.jsonl"
        self._name = getattr(script, "__qualname__", type(script).__name__)
        self._replayed = False
        self.usage = Usage()
        """What the last move costs: the `Usage` that the script yielded just before it, if any."""

    def play(self, text: str) -> Move:
        """The model's next move, after reading `text`. Raises `BackendError` if the script crashes."""
        if not self._replayed:
            self._replay()
        with self._journal.open("ab") as journal:
            journal.write(orjson.dumps([self._name, text.encode(errors="replace").decode()]) + b"\n")
        return self._advance(text)

    def _replay(self) -> None:
        self._replayed = True
        if self._journal.exists():
            # Only whole lines count: a crash may have torn the last.
            lines = self._journal.read_bytes().split(b"\n")[:-1]
            self._journal.write_bytes(b"".join(line + b"\n" for line in lines))
            for name, text in map(orjson.loads, lines):
                if name == self._name:
                    self._advance(text)

    def _advance(self, text: str) -> Move:
        self.usage = Usage()
        try:
            if self._moves is None:
                self._moves = self._script(text)
                move = next(self._moves)
            else:
                move = self._moves.send(text)
            if isinstance(move, Usage):
                self.usage, move = move, self._moves.send(text)
        except StopIteration:
            return Say("done")
        except (Exception, SystemExit) as error:
            self._moves = None  # A spent generator would answer the next turn with "done".
            raise BackendError(f"the script {self._name} crashed: {describe(error)}") from error
        if not isinstance(move, Move):
            raise BackendError(f"the script {self._name} yielded {move!r}: yield Call, Say, Fail or Hang")
        return move
