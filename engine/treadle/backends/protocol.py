"""The contract between the lifecycle and a backend."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from treadle._errors import TreadleError
from treadle._events.agent import Agent
from treadle._events.events import ErrorKind, Model, ModelReply, ModelRequest, ReadKind, ToolCall, TurnError
from treadle._events.results import ToolResult
from treadle._events.sandbox import Sandbox
from treadle._events.usage import Usage
from treadle._process.namespace import Namespace
from treadle._tools.spec import ToolSpec
from treadle.backends.error_kinds import kind_of

T = TypeVar("T")


class BackendError(TreadleError):
    """Raised by `Conversation.reply` to end the turn with the outcome `error`."""

    def __init__(
        self,
        message: str,
        *,
        kind: ErrorKind | None = None,
        status: int | None = None,
        retry_at: datetime | None = None,
    ) -> None:
        """Without a `kind`, the HTTP `status` decides it, with the provider's words in `message`."""
        super().__init__(message)
        kind = kind or (kind_of(status, message) if status else "crash")
        self.error = TurnError(kind=kind, status=status, retry_at=retry_at)


@dataclass(frozen=True, kw_only=True)
class Abilities:
    """What hooks can count on with a backend."""

    calls: Literal["enforced", "cooperative"] = "enforced"
    """`cooperative`: the CLI decides which calls to ask about, and the rest are only observed."""
    rewrites_input: bool = True
    rewrites_result: bool = True
    steps: bool = True
    """Whether each request to the model is shown as a `turn.step`."""
    bridge: bool = False
    """Whether the engine's tools reach the agent over MCP."""
    own_tools: bool = False
    """Whether the CLI runs tools itself, so that it may cut or show a result before `model.read` has it."""


class Host(Protocol):
    """What the engine offers a backend, for one agent."""

    @property
    def agent(self) -> Agent:
        """Its `model` is a script, a name, or None for the backend's default."""

    @property
    def home(self) -> Path:
        """A private folder for the conversation. After `resume_from`, a copy of the earlier agent's."""

    @property
    def sandbox(self) -> Sandbox | None:
        """The agent's sandbox, with its temp folder writable and the spawn's `env` let in."""

    def system_prompt(self) -> str:
        """The type's prompt, the spawn's `instructions`, and the repository's CLAUDE.md or AGENTS.md."""

    def environ(self, *, inherit: bool = True) -> dict[str, str]:
        """The agent's variables now. Without `inherit`, only what the session and the spawn set."""

    def tools(self, *, engine: bool) -> list[ToolSpec]:
        """The plugins' tools that this agent may use, and with `engine` also Bash and the file tools."""

    def allows(self, tool: str) -> bool:
        """Whether the agent's `allowed_tools` and type let it use `tool`."""

    async def shared(self, make: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """What `make()` yields. It is entered once a session, and left after the last agent has closed."""

    def reaching(self, urls: Iterable[str]) -> AbstractAsyncContextManager[Namespace | None]:
        """The agent's private network if it has one, from which these URLs can be reached meanwhile."""

    async def call(
        self,
        tool: str,
        input: Mapping[str, Any],
        *,
        call_id: str | None = None,
        run: Callable[[ToolCall], Awaitable[ToolResult]] | None = None,
        malformed: bool = False,
    ) -> ToolResult:
        """Pass one call through `tool.call`, `tool.check` and `model.read`, from any task.

        The engine runs the tool, unless `run` is given: that gets the final call, only when it is allowed.
        A call that the end of the turn cuts short, or that comes outside a turn, returns a denial.
        `malformed` says that the CLI's schema has refused the input, so `run` will do nothing but report
        that, and `tool.check` is left out.
        """

    async def screened(self, text: str, kind: ReadKind) -> str:
        """Pass text through `model.read`. If a hook fails, the turn ends and this returns nothing.

        The text of `reply`, and all that the other methods here return, has passed already.
        """

    async def before_cut(self, text: str, *, tool: str) -> str | None:
        """Pass a result through `model.read` before the backend cuts it. None means that no hook listens."""

    async def may_stand(self, text: str, *, tool: str, call_id: str) -> bool:
        """Ask `model.read` about a result that the CLI will show as it is.

        If hooks do more than add to it, the turn ends, and the conversation cannot be carried on.
        """

    def observed(self, tool: str, input: Mapping[str, Any], result: ToolResult, *, call_id: str) -> None:
        """Record a call that ran without asking."""

    async def step(
        self, text: str, usage: Usage, *, continues: bool = False, model: str | None = None
    ) -> None:
        """Report one request to the model. Steps reach the hooks in the order of these calls.

        `continues` says that its tools have run already, and that another request is about to follow.
        `model` is the one that was asked, if that may not be the agent's.
        """

    async def request(
        self, e: ModelRequest, send: Callable[[ModelRequest], Awaitable[ModelReply]]
    ) -> ModelReply:
        """Pass one request through `model.request`. Hooks may have `send` called several times."""

    async def compacted(self, summary: str = "", usage: Usage | None = None) -> str:
        """Report that a summary has replaced the history. Returns what the model is to read after it.

        `usage` is only recorded: count it with `step` or `spend`. A hook that fails ends the turn.
        """

    def met_limit(self, note: str) -> None:
        """A command of the CLI's went over a limit of the sandbox. The next Bash result gets `note`."""

    def spend(self, usage: Usage) -> None:
        """Count usage that no step carried, such as a cost that comes with the result."""

    def heard(self) -> None:
        """Note a sign of life from the model."""

    def take_messages(self) -> list[str]:
        """Take steering messages, to show to the model now. Those left come in a later `reply`."""

    def send(self, text: str) -> None:
        """Queue screened text, such as a reminder, for a model that takes it only as a steering message."""

    def end(self, outcome: str, reason: str) -> None:
        """End the turn under this name, cancelling `reply`. The first name given stands."""

    def cannot_rewrite(self, call_id: str, what: str) -> None:
        """A hook's rewrite of this call cannot be applied: record it and end the turn as `hook_failed`."""

    def observe(self, check: str, /, **fields: object) -> None:
        """Write an engine record about this agent."""

    def tell(self, text: str) -> None:
        """Say something to the operator, once a session."""

    def redact(self, value: str) -> None:
        """Mask `value` in every later record."""


class Conversation(Protocol):
    """One agent's history. It outlives the process, if any, that `connect` starts."""

    def connect(self) -> AbstractAsyncContextManager[object]:
        """Hold what `reply` needs, and leave no process behind on exit.

        It is entered before the first turn, and left when the agent has been idle for a while and after a
        `reply` that raised or was cancelled. Entering again carries the conversation on. One task makes all
        of these calls.
        """

    async def reply(self, text: str) -> str:
        """Give the model `text`, and return its answer once it has stopped and none of its commands runs."""


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def abilities(self) -> Abilities: ...

    def check(self, model: Model | None, env: Mapping[str, str], sandbox: Sandbox | None) -> Sequence[str]:
        """Raise `SetupError` if agents could not run like this. Returns notes, such as what is billed."""

    def conversation(self, host: Host) -> Conversation: ...


def unlisted_model(backend: str, sandbox: Sandbox | None) -> list[str]:
    """A note for a CLI in `sandbox` whose model is at a host that the engine cannot tell."""
    if sandbox is None or sandbox.network is None:
        return []
    return [f"{backend} runs inside the sandbox, so slot-guard's `network` must list the hosts of its model."]
