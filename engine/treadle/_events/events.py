"""The engine's own events."""

import secrets
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from os import fspath
from pathlib import Path
from typing import Any, Literal

from treadle._errors import SetupError
from treadle._events.call_paths import path_of
from treadle._events.declare import Event, event
from treadle._events.frozen import freeze
from treadle._events.results import Answer, Completed, Reminder, Sent, Shown, Stop, ToolResult, Verdict
from treadle._events.sandbox import Sandbox
from treadle._events.usage import Usage

Script = Callable[[str], Generator[Any, str, Any]]
Model = str | Script
ErrorKind = Literal["auth", "model", "rate_limit", "context", "refusal", "crash"]
ReadKind = Literal["instructions", "prompt", "message", "block", "reminder", "result", "denial", "gate"]


def _path(value: str | Path | None) -> Path | None:
    return None if value is None else Path(value)


def _require_text(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, str):
            raise TypeError(f"{name} must be text, not {type(value).__name__}")


@event("session.start", refusals=(SetupError,))
class SessionStart(Event[None]):
    session_id: str
    cwd: Path


@event("session.end")
class SessionEnd(Event[None]):
    reason: str


@event("session.send", result=Sent, acts=True)
class SessionSend(Event[Sent]):
    agent_id: str
    text: str

    def __post_init__(self) -> None:
        _require_text(text=self.text)


@event("agent.spawn", result=Verdict, fixed=("resume", "resume_from"))
class AgentSpawn(Event[Verdict]):
    agent_id: str
    prompt: str
    sandbox: Sandbox | None = None
    resume: bool = False
    type: str | None = None
    description: str = ""
    backend: str = "builtin"
    model: Model | None = None
    cwd: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    slot: Path | None = None
    read_only: bool = False
    allowed_tools: tuple[str, ...] | None = None
    instructions: str = ""
    max_turns: int | None = None
    labels: Mapping[str, Any] = field(default_factory=dict)
    parent_id: str | None = None
    resume_from: str | None = None
    output: Any = None
    """The type that the agent's answer must have, such as a pydantic model."""
    script: Model | None = None
    """Stands in for whichever model `model` names, so that a hook's choice of a model bills nothing."""

    def __post_init__(self) -> None:
        _require_text(**{"prompt": self.prompt, **self.env})
        vars(self).update(
            cwd=_path(self.cwd), slot=_path(self.slot), env=freeze(self.env), labels=freeze(self.labels)
        )


@event("turn.start")
class TurnStart(Event[None]):
    agent_id: str
    text: str


@event("turn.step")
class TurnStep(Event[None]):
    """One request to the model."""

    agent_id: str
    text: str
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True, kw_only=True)
class _Call:
    agent_id: str
    call_id: str
    tool: str
    input: Mapping[str, Any]
    cwd: Path
    slot: Path | None = None
    """The real path of the agent's slot, if it has one."""

    def __post_init__(self) -> None:
        vars(self)["input"] = freeze(self.input)

    @property
    def path(self) -> Path | None:
        """The call's file, or the folder that it searches: absolute, with links followed.

        It is None for a call with no file. It follows from `input`, so rewrite that to change it.
        """
        return path_of(self.tool, self.input, self.cwd)


@event("tool.call", result=ToolResult, acts=True)
class ToolCall(_Call, Event[ToolResult]):
    """Wraps the run of a tool. A hook may rewrite the input and the result."""


@event("tool.check", result=Verdict, fixed=True)
class ToolCheck(_Call, Event[Verdict]):
    """The call exactly as it will run, after every rewrite. Guards belong here."""


@event("agent.stop", result=Stop)
class AgentStop(Event[Stop]):
    agent_id: str
    answer: str
    cwd: Path
    stop_hook_active: bool = False


@dataclass(frozen=True, kw_only=True)
class TurnError:
    kind: ErrorKind
    status: int | None = None
    """The model API's HTTP status, when there was one."""
    retry_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class ModelReply:
    """What one request to a model gave, after any retries."""

    model: str = ""
    text: str = ""
    usage: Usage = field(default_factory=Usage)
    error: TurnError | None = None
    reason: str = ""
    """The error in words."""


@event("model.request", result=ModelReply, acts=True, fixed=("purpose",))
class ModelRequest(Event[ModelReply]):
    """Wraps one request of the `builtin` backend. A hook may name another model, and may ask again."""

    agent_id: str
    model: str
    purpose: Literal["work", "summary"] = "work"

    def __post_init__(self) -> None:
        _require_text(model=self.model)


@event("model.read", result=Shown, fixed=("kind", "tool", "uncut"))
class ModelRead(Event[Shown]):
    """Text on its way to a model. A hook may rewrite it, and if a hook fails the model does not get it."""

    agent_id: str | None = None
    """None for text that has no reader yet, such as the output of a merge's gate."""
    text: str
    kind: ReadKind
    tool: str | None = None
    """The tool whose result or denial this is."""
    uncut: bool = False
    """This is an early pass over text that may yet be cut. What is left of it passes again."""

    def __post_init__(self) -> None:
        _require_text(text=self.text)


@event("agent.compact", result=Reminder, fixed=True)
class AgentCompact(Event[Reminder]):
    """A summary takes the place of the agent's history. The model reads the result after it."""

    agent_id: str
    summary: str = ""
    """Empty where the backend does not show it."""


@event("turn.complete")
class TurnComplete(Event[None]):
    agent_id: str
    answer: str = ""
    outcome: str
    reason: str = ""
    usage: Usage = field(default_factory=Usage)
    error: TurnError | None = None
    output: Any = None
    """The validated answer of an agent that was spawned with `output`, if the outcome is `done`."""


@event("process.run", result=Completed, acts=True)
class ProcessRun(Event[Completed]):
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    """Set on top of the session's environment."""
    stdin: str | bytes | None = None
    timeout: float | None = 600
    slot: Path | None = None
    sandbox: Sandbox | None = None
    lossless: bool = False
    """Keep the bytes of stdout that are not UTF-8, as Python keeps them in a file's name."""

    def __post_init__(self) -> None:
        if isinstance(self.argv, str):
            raise TypeError(f"argv is a list of words, and no shell runs: try ['sh', '-c', {self.argv!r}]")
        vars(self).update(argv=freeze([fspath(word) for word in self.argv]), env=freeze(self.env))


@event("network.connect", result=Verdict, fixed=True)
class NetworkConnect(Event[Verdict]):
    """A connection out of a sandbox that has a network list. The list answers at the core."""

    host: str
    port: int
    agent_id: str | None = None
    """None for a command that a plugin runs, such as a gate."""
    slot: Path | None = None


@event("user.ask", result=Answer)
class UserAsk(Event[Answer]):
    agent_id: str
    question: str
    choices: Sequence[str] = ()
    id: str = field(default_factory=lambda: f"q{secrets.token_hex(3)}", compare=False)
    kind: Literal["question", "approval"] = "question"
    call: ToolCall | ToolCheck | None = None
    """The call that waits for an approval."""


ENGINE_EVENTS = (
    SessionStart,
    SessionEnd,
    SessionSend,
    AgentSpawn,
    TurnStart,
    TurnStep,
    ModelRequest,
    ModelRead,
    ToolCall,
    ToolCheck,
    AgentCompact,
    AgentStop,
    TurnComplete,
    ProcessRun,
    NetworkConnect,
    UserAsk,
)
