"""The engine's side of the backend protocol. Every tool call, on every backend, passes `call` here."""

import secrets
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import anyio

from treadle._agents import archive
from treadle._agents.connection import BackendConnection
from treadle._agents.context import SessionContext
from treadle._agents.instructions import repository_instructions
from treadle._agents.spawning import model_name
from treadle._agents.stopwatch import RequestStopwatch
from treadle._agents.turn import Turn
from treadle._agents.types import AgentType
from treadle._errors import HookError, describe, unknown
from treadle._events.agent import Agent
from treadle._events.events import (
    AgentCompact,
    ModelReply,
    ModelRequest,
    ToolCall,
    ToolCheck,
    TurnError,
    TurnStep,
)
from treadle._events.results import Reminder, ToolResult, Verdict
from treadle._events.sandbox import real
from treadle._events.usage import Usage
from treadle._process.limits.wording import file_size_note
from treadle._process.namespace import Namespace
from treadle._process.sandboxes import sandbox_abilities
from treadle._tasks import is_crash
from treadle._tools import workbench
from treadle._tools.hint import with_hint
from treadle._tools.schemas import with_plain_top
from treadle._tools.spec import ToolSpec

T = TypeVar("T")
Runner = Callable[[ToolCall], Awaitable[ToolResult]]
_NO_CALLS = (
    "A turn of {model} failed, and the model never called a tool. It may be unable to, or its server may "
    "have dropped the tools: `treadle doctor` asks llama.cpp and Ollama."
)


class AgentHost:
    def __init__(self, context: SessionContext, agent: Agent, parent: "AgentHost | None") -> None:
        self.agent = agent
        self._parent = parent
        self._slot = agent.slot and real(agent.slot)
        self.home = archive.home_of(context.state_dir, agent.id)
        self.sandbox = agent.sandbox and agent.sandbox.allowing(writable=[agent.temp_dir], pass_env=agent.env)
        self.network = context.networks.private(self.sandbox, slot=agent.slot, agent_id=agent.id)
        self.workbench = workbench.Workbench(
            cwd=agent.cwd,
            temp_dir=agent.temp_dir,
            sandbox=self.sandbox,
            environ=self.environ,
            network=self.network,
            on_limit=self.met_limit,
        )
        self._limit_notes: list[str] = []
        self.turn = Turn()
        self.stopwatch = RequestStopwatch(context.clock)
        self.connection: BackendConnection | None = None
        self.messages: list[str] = []
        self._handed_over: list[str] = []  # messages that the model has yet to answer
        self._has_called = False
        self._context = context
        self._type = context.types[agent.type] if agent.type else None
        self._stepping = anyio.Lock(fast_acquire=True)

    def system_prompt(self) -> str:
        parts = [
            self._type.prompt if self._type else "",
            self.agent.instructions,
            *repository_instructions(self.agent),
        ]
        return "\n\n".join(filter(None, parts))

    def environ(self, *, inherit: bool = True) -> dict[str, str]:
        return {
            **self._context.env.all(inherit=inherit),
            "TMPDIR": str(self.agent.temp_dir),
            **self.agent.env,
        }

    def tools(self, *, engine: bool) -> list[ToolSpec]:
        specs = [*(workbench.specs() if engine else ()), *self._context.tools.values()]
        return [with_plain_top(spec) for spec in specs if self.allows(spec.name)]

    def allows(self, tool: str) -> bool:
        types = offered.types if (offered := self._context.tools.get(tool)) else None
        return (types is None or self.agent.type in types) and self._within_limits(tool, types is not None)

    def _within_limits(self, tool: str, made_for_it: bool) -> bool:
        """Its own and its ancestors', whatever hooks did to the spawn."""
        kind = self._type or AgentType(prompt="")
        return (
            _listed(tool, self.agent.allowed_tools)
            and (made_for_it or _listed(tool, kind.tools))
            and not _listed(tool, kind.disallowed_tools)
            and (self._parent is None or self._parent._within_limits(tool, made_for_it))
        )

    async def shared(self, make: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        return await self._context.shared.get(make)  # type: ignore[no-any-return]

    def reaching(self, urls: Iterable[str]) -> AbstractAsyncContextManager[Namespace | None]:
        return self.network.reaching(urls) if self.network else nullcontext()

    async def call(
        self, tool: str, input: Mapping[str, Any], *, call_id: str | None = None, run: Runner | None = None
    ) -> ToolResult:
        call_id = call_id or f"call_{secrets.token_hex(6)}"
        first = final = ToolCall(
            agent_id=self.agent.id,
            call_id=call_id,
            tool=tool,
            input=input,
            cwd=self.agent.cwd,
            slot=self._slot,
        )
        turn, started = self.turn, time.monotonic()
        result = ToolResult(deny="The turn ended before this call could run.")

        async def core(e: ToolCall) -> ToolResult:
            nonlocal final, result
            final = e
            verdict = await self._context.hooks.emit(
                ToolCheck(**vars(replace(e, slot=self._slot))), self._check
            )
            if verdict.deny is not None:
                return ToolResult(deny=verdict.deny)
            await anyio.lowlevel.checkpoint_if_cancelled()  # a hook may have aborted the agent
            result = ToolResult(text="The turn ended during this call, which may have acted.", is_error=True)
            ran = await (run or self._run)(e)
            if e.tool == "Bash":
                ran = with_hint(ran, self.sandbox, self.agent.slot)
            return self._with_refusals(ran) if e.tool in ("Bash", "WebFetch") else ran

        self.observe("tool.call", callId=call_id, tool=tool, input=first.input)
        try:
            if turn.thinking:
                self.stopwatch.pause()
                with self._in_hooks(), turn.calls.enter():
                    result = await self._context.hooks.emit(first, core)
        finally:
            rewritten = {"input": final.input} if final.input != first.input else {}
            self._record(
                call_id, final.tool, result, ms=round((time.monotonic() - started) * 1000), **rewritten
            )
        if turn.thinking and not turn.calls.busy.count:
            self.heard()
            self.limit_steps(turn.steps + 1)
        return result

    def met_limit(self, note: str) -> None:
        self._limit_notes.append(note)

    def _with_refusals(self, result: ToolResult) -> ToolResult:
        """Few programs show why a proxy turned them down or what limit they met, so the engine says it."""
        if result.deny is not None:
            return result
        notes, self._limit_notes = self._limit_notes, []
        notes += [
            file_size_note(self.sandbox, result.text),
            self.network.take_refusals() if self.network else "",
        ]
        if not (refusals := "\n".join(filter(None, dict.fromkeys(notes)))):
            return result
        if not self._context.backends[self.agent.backend].abilities.rewrites_result:
            self.send(refusals)
            return result
        return replace(result, text=f"{result.text.rstrip()}\n{refusals}")

    async def _check(self, e: ToolCheck) -> Verdict:
        """The limits of the spawn itself, which hold with no plugin loaded."""
        if not self.allows(e.tool):
            return Verdict(deny=f"This agent may not use {e.tool}.")
        walled = sandbox_abilities(self.sandbox).confines_writes
        if self.agent.read_only and e.tool == "Bash" and not walled:
            return Verdict(deny="You are read-only, which a shell here cannot be. Use Read, Glob and Grep.")
        if self.agent.read_only and e.tool in ("Write", "Edit"):
            path = (e.cwd / str(e.input.get("file_path"))).resolve()
            if not path.is_relative_to(self.agent.temp_dir):
                return Verdict(deny=f"This agent is read-only. It may write only in {self.agent.temp_dir}.")
        return Verdict()

    async def _run(self, e: ToolCall) -> ToolResult:
        offered = self._context.tools.get(e.tool)
        if offered is None and e.tool not in workbench.NAMES:
            return ToolResult(
                text=unknown("tool", e.tool, (t.name for t in self.tools(engine=True))), is_error=True
            )
        try:
            return await (offered.run(self.agent, e.input) if offered else self.workbench.run(e))
        except BaseException as error:
            if not is_crash(error):
                raise
            trace = traceback.format_exc()
            self.observe("tool.error", callId=e.call_id, tool=e.tool, error=describe(error), traceback=trace)
            return ToolResult(
                text=f"The tool {e.tool} failed. The cause is in the operator's log.", is_error=True
            )

    def observed(self, tool: str, input: Mapping[str, Any], result: ToolResult, *, call_id: str) -> None:
        self.observe("tool.call", callId=call_id, tool=tool, input=input, guarded=False)
        self._record(call_id, tool, result, ms=None, guarded=False)
        self.heard()

    def _record(self, call_id: str, tool: str, result: ToolResult, **more: object) -> None:
        self._has_called = True
        self.observe(
            "tool.result",
            callId=call_id,
            tool=tool,
            isError=result.is_error,
            deny=result.deny,
            text=result.text,
            **more,
        )

    async def step(
        self, text: str, usage: Usage, *, continues: bool = False, model: str | None = None
    ) -> None:
        turn = self.turn
        turn.steps += 1
        self.spend(usage)
        self._record_reading()
        model = model or model_name(self.agent.model)
        self.observe("turn.step", text=text, usage=usage, model=model, **self.stopwatch.take())
        with self._in_hooks(), turn.notice():
            async with self._stepping:
                await self._context.hooks.emit(TurnStep(agent_id=self.agent.id, text=text, usage=usage))
        self.heard()
        self.limit_steps(turn.steps + continues)

    async def request(
        self, e: ModelRequest, send: Callable[[ModelRequest], Awaitable[ModelReply]]
    ) -> ModelReply:
        async def core(final: ModelRequest) -> ModelReply:
            await anyio.lowlevel.checkpoint_if_cancelled()  # a hook may have aborted the agent
            self.heard()
            reply = await send(final)
            self.agent.silent_since = None
            return reply

        with self._in_hooks():
            reply: ModelReply = await self._context.hooks.emit(e, core)
        return reply

    async def compacted(self, summary: str = "", usage: Usage | None = None) -> str:
        reminder = Reminder()
        try:
            with self._in_hooks(), self.turn.notice():
                e = AgentCompact(agent_id=self.agent.id, summary=summary)
                reminder = await self._context.hooks.emit(e)
        except HookError as error:
            self.end("hook_failed", str(error))
        self.observe("agent.compact", summary=summary, reminder=reminder.text, usage=usage)
        self.stopwatch.restart()
        self.heard()
        return reminder.text

    @contextmanager
    def _in_hooks(self) -> Iterator[None]:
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
            return []  # the model would never read them
        messages, self.messages = self.messages, []
        self._handed_over += messages
        if not self._context.backends[self.agent.backend].abilities.steps:
            self._record_reading()  # no step will confirm it
        return messages

    def _record_reading(self) -> None:
        for text in self._handed_over:
            self.observe("session.read", text=text)
        self._handed_over.clear()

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
        if self._has_called or not isinstance(self.agent.model, str) or not self.tools(engine=True):
            return False
        if error is not None:  # Only an answer that rambled on to its limit points at the model.
            return error.kind == "context" and self.turn.usage.output_tokens > 0
        return bool(self.turn.answer) and outcome not in ("done", "aborted", "needs_user")

    def cannot_rewrite(self, call_id: str, what: str) -> None:
        reason = f"A hook's rewrite cannot be applied on {self.agent.backend}: {what}"
        self.observe(
            "hook.error",
            source="engine",
            hook=None,
            event="tool.call",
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


def _listed(tool: str, names: tuple[str, ...] | None) -> bool:
    return names is None or any(fnmatchcase(tool, name) for name in names)
