"""The engine's side of the backend protocol, for one agent. `Host` documents the methods."""

import secrets
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import anyio

from treadle._agents import archive
from treadle._agents.connection import BackendConnection
from treadle._agents.context import SessionContext
from treadle._agents.screen import Screen
from treadle._agents.spawning import model_name
from treadle._agents.stopwatch import RequestStopwatch
from treadle._agents.system_prompt import SystemPrompt
from treadle._agents.tool_calls import Runner, ToolCalls
from treadle._agents.toolset import Toolset
from treadle._agents.turn import Turn
from treadle._errors import HookError
from treadle._events.agent import Agent
from treadle._events.events import AgentCompact, ModelReply, ModelRequest, ReadKind, TurnError, TurnStep
from treadle._events.results import Reminder, ToolResult
from treadle._events.usage import Usage
from treadle._process.namespace import Namespace
from treadle._tools.spec import ToolSpec
from treadle._tools.workbench import Workbench

T = TypeVar("T")
_NO_CALLS = (
    "A turn of {model} failed, and the model never called a tool. It may be unable to, or its server may "
    "have dropped the tools: `treadle doctor` asks llama.cpp and Ollama."
)


class AgentHost:
    """Owns the agent's current turn, its connection to the backend, and the messages that wait for it."""

    def __init__(self, context: SessionContext, agent: Agent, parent: "AgentHost | None") -> None:
        self.agent = agent
        self.abilities = context.backends[agent.backend].abilities
        self.screen = Screen(context.hooks, agent.id)
        self.instructions = SystemPrompt(context, agent, self.screen)
        self.toolset: Toolset = Toolset(context, agent, parent.toolset if parent else None)
        self.home = archive.home_of(context.state_dir, agent.id)
        self.sandbox = agent.sandbox and agent.sandbox.allowing(writable=[agent.temp_dir], pass_env=agent.env)
        self.network = context.networks.private(self.sandbox, slot=agent.slot, agent_id=agent.id)
        self.workbench = Workbench(
            cwd=agent.cwd,
            temp_dir=agent.temp_dir,
            sandbox=self.sandbox,
            environ=self.environ,
            network=self.network,
            on_limit=self.met_limit,
        )
        self.turn = Turn()
        self.stopwatch = RequestStopwatch(context.clock)
        self.connection: BackendConnection | None = None
        self.messages: list[str] = []
        self._unanswered_messages: list[str] = []
        self._calls = ToolCalls(context, self)
        self._context = context
        self._stepping = anyio.Lock(fast_acquire=True)

    def system_prompt(self) -> str:
        return self.instructions.text()

    def environ(self, *, inherit: bool = True) -> dict[str, str]:
        return {
            **self._context.env.all(inherit=inherit),
            "TMPDIR": str(self.agent.temp_dir),
            **self.agent.env,
        }

    def tools(self, *, engine: bool) -> list[ToolSpec]:
        return self.toolset.specs(engine=engine)

    def allows(self, tool: str) -> bool:
        return self.toolset.allows(tool)

    async def shared(self, make: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        return await self._context.shared.get(make)  # type: ignore[no-any-return]

    def reaching(self, urls: Iterable[str]) -> AbstractAsyncContextManager[Namespace | None]:
        return self.network.reaching(urls) if self.network else nullcontext()

    async def call(
        self,
        tool: str,
        input: Mapping[str, Any],
        *,
        call_id: str | None = None,
        run: Runner | None = None,
        malformed: bool = False,
    ) -> ToolResult:
        call_id, turn = call_id or f"call_{secrets.token_hex(6)}", self.turn
        result = await self._calls.call(tool, input, call_id=call_id, run=run, malformed=malformed)
        if turn.thinking and not turn.calls.busy.count:
            self.heard()
            self.limit_steps(turn.steps + 1)
        return result

    def met_limit(self, note: str) -> None:
        self._calls.limit_notes.append(note)

    def observed(self, tool: str, input: Mapping[str, Any], result: ToolResult, *, call_id: str) -> None:
        self.observe("tool.call", callId=call_id, tool=tool, input=input, guarded=False)
        self._calls.record_result(call_id, tool, result, ms=None, guarded=False)
        self.heard()

    async def screened(self, text: str, kind: ReadKind) -> str:
        try:
            with self.in_hooks():
                return await self.screen.text(text, kind)
        except HookError as error:
            self.end("hook_failed", str(error))
            return ""
        finally:
            self.heard()

    async def before_cut(self, text: str, *, tool: str) -> str | None:
        if not self.screen.listeners:
            return None
        with self.in_hooks():
            return await self.screen.text_or_notice(text, "result", tool=tool, uncut=True)

    async def may_stand(self, text: str, *, tool: str, call_id: str) -> bool:
        # The CLI has stored the text already, so the seal must stay if the turn ends before hooks answer.
        seal = archive.seal(self.home)
        shown = await self.before_cut(text, tool=tool)
        if shown is None or shown.startswith(text.rstrip()):
            seal.unlink()
            return True
        self.cannot_rewrite(call_id, f"the CLI shows this result of {tool} itself", event="model.read")
        return False

    async def step(
        self, text: str, usage: Usage, *, continues: bool = False, model: str | None = None
    ) -> None:
        turn = self.turn
        turn.steps += 1
        self.spend(usage)
        self._record_reading()
        model = model or model_name(self.agent.model)
        self.observe("turn.step", text=text, usage=usage, model=model, **self.stopwatch.take())
        with self.in_hooks(), turn.notice():
            async with self._stepping:
                await self._context.hooks.emit(TurnStep(agent_id=self.agent.id, text=text, usage=usage))
        self.heard()
        self.limit_steps(turn.steps + continues)

    async def request(
        self, e: ModelRequest, send: Callable[[ModelRequest], Awaitable[ModelReply]]
    ) -> ModelReply:
        async def core(final: ModelRequest) -> ModelReply:
            await anyio.lowlevel.checkpoint_if_cancelled()  # A hook may have aborted the agent.
            self.heard()
            reply = await send(final)
            self.agent.silent_since = None
            return reply

        with self.in_hooks():
            reply: ModelReply = await self._context.hooks.emit(e, core)
        return reply

    async def compacted(self, summary: str = "", usage: Usage | None = None) -> str:
        text = ""
        try:
            with self.in_hooks(), self.turn.notice():
                e = AgentCompact(agent_id=self.agent.id, summary=summary)
                reminder: Reminder = await self._context.hooks.emit(e)
                text = reminder.text and await self.screen.text(reminder.text, "reminder")
        except HookError as error:
            self.end("hook_failed", str(error))
        self.observe("agent.compact", summary=summary, reminder=text, usage=usage)
        self.stopwatch.restart()
        self.heard()
        return text

    @contextmanager
    def in_hooks(self) -> Iterator[None]:
        """Meanwhile this task runs the agent's hooks, and the model is not what keeps the engine waiting."""
        self.agent.silent_since = None
        token = self._context.inside.set(self.agent.id)
        try:
            yield
        finally:
            self._context.inside.reset(token)

    def limit_steps(self, wanted: int) -> None:
        if (limit := self.agent.max_turns) is not None and wanted > limit:
            self.end("max_turns", f"The turn used its {limit} requests to the model.")

    def spend(self, usage: Usage) -> None:
        self.turn.usage += usage
        self.agent.usage += usage
        self._context.usage += usage

    def heard(self) -> None:
        waiting = self.turn.thinking and not self.turn.calls.busy.count
        self.agent.silent_since = self._context.clock.now() if waiting else None
        if waiting:
            self.stopwatch.resume()

    def take_messages(self) -> list[str]:
        if self.turn.outcome is not None:
            return []  # The model would never read them.
        messages, self.messages = self.messages, []
        self._unanswered_messages += messages
        if not self.abilities.steps:
            self._record_reading()  # No step will confirm it.
        return messages

    def _record_reading(self) -> None:
        for text in self._unanswered_messages:
            self.observe("session.read", text=text)
        self._unanswered_messages.clear()

    def send(self, text: str) -> None:
        self.messages.append(text)
        self.observe("session.send", origin="engine", text=text)

    def end(self, outcome: str, reason: str, error: TurnError | None = None) -> None:
        if self.turn.outcome is None and self.turn.thinking and self.connection is not None:
            self.connection.cut()
        if self.turn.outcome is None and self._failed_with_no_call(outcome, error):
            self.tell(_NO_CALLS.format(model=self.agent.model))
        self.turn.end(outcome, reason, error)

    def _failed_with_no_call(self, outcome: str, error: TurnError | None) -> bool:
        if self._calls.has_called or not isinstance(self.agent.model, str) or not self.tools(engine=True):
            return False
        if error is not None:  # Only an answer that rambled on to its limit points at the model.
            return error.kind == "context" and self.turn.usage.output_tokens > 0
        return bool(self.turn.answer) and outcome not in ("done", "aborted", "needs_user")

    def cannot_rewrite(self, call_id: str, what: str, *, event: str = "tool.call") -> None:
        reason = f"A hook's rewrite cannot be applied on {self.agent.backend}: {what}"
        self.observe(
            "hook.error",
            source="engine",
            hook=None,
            event=event,
            kind="result",
            callId=call_id,
            error=reason,
        )
        self.end("hook_failed", reason)

    def observe(self, check: str, /, **fields: object) -> None:
        self._context.log.engine(check, agentId=self.agent.id, **fields)

    def tell(self, text: str) -> None:
        self._context.tell("engine", text)

    def redact(self, value: str) -> None:
        self._context.log.redact(value)
