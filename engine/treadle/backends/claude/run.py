"""One run of the CLI: a prompt, and all that follows until its answer."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from uuid import uuid4

import anyio
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

from treadle._errors import describe
from treadle.backends.bridge.server import Bridge
from treadle.backends.claude.callbacks import Callbacks
from treadle.backends.claude.calls import Calls
from treadle.backends.claude.failure import Trouble
from treadle.backends.claude.meter import Meter
from treadle.backends.claude.wire import Frame, Wire
from treadle.backends.driver.pipes import Pipes
from treadle.backends.protocol import BackendError

EXIT_GRACE = 3
SUBSCRIPTION_PRICING_INTERVAL = 30
"""Seconds. For a subscription the CLI's answer about cost includes the plan's limits, which it may fetch."""

_ROUTINE = (
    "system",
    "user",
    "result",
    "rate_limit_event",
    "tool_progress",
    "command_lifecycle",
    "keep_alive",
)


class Run:
    def __init__(self, bridge: Bridge, pipes: Pipes, *, resumed: bool, named: Callable[[str], None]) -> None:
        """`named` gets the CLI's id for the conversation."""
        host = self._host = bridge.host
        self._bridge, self._pipes, self.resumed, self._named = bridge, pipes, resumed, named
        self._meter = Meter(host, resumed=resumed)
        self._trouble = Trouble()
        self._calls = Calls(host)
        self._callbacks = Callbacks(bridge, self._meter, self._calls, self._say)
        settings = {
            "appendSystemPrompt": host.system_prompt(),
            # A conversation keeps its first system prompt, which suits the cache but not a new agent.
            "systemPromptSnapshot": host.agent.resume_from is None,
        }
        self._wire = Wire(pipes, settings=settings, handle=self._handle, ended=self._fail)
        self._prompts: set[str] = set()
        self._background: set[str] = set()
        self._price_after = 0.0
        self._result: Frame | None = None
        self._error: Exception | None = None
        self._over = anyio.Event()

    @asynccontextmanager
    async def started(self, servers: dict[str, Any]) -> AsyncIterator[None]:
        options = ClaudeAgentOptions(hooks=self._callbacks.matchers(), mcp_servers=servers)
        client = ClaudeSDKClient(options, self._wire)
        try:
            async with anyio.create_task_group() as starting:
                starting.start_soon(self._greet, client, starting.cancel_scope)
                await self._over.wait()
                starting.cancel_scope.cancel()
            if self._error:
                raise self._error
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await client.disconnect()

    async def _greet(self, client: ClaudeSDKClient, starting: anyio.CancelScope) -> None:
        try:
            await client.connect()
        except Exception as error:
            self._fail(BackendError(f"Claude Code did not start: {describe(error)}"))
        starting.cancel()

    async def answer(self, text: str) -> str:
        async with anyio.create_task_group() as self._calls.tasks:
            try:
                if self.resumed:
                    await self._wire.ask("get_usage", self._baseline, skip_behaviors=True)
                await self._say(text)
                await self._over.wait()
            finally:
                with anyio.CancelScope(shield=True):
                    await self._leave()
            self._calls.tasks.cancel_scope.cancel()
        if self._error:
            raise self._error
        assert self._result is not None
        self._trouble.check(self._result)
        self._bridge.verify()
        return str(self._result.get("result") or "")

    async def _say(self, text: str) -> None:
        self._prompts.add(id := str(uuid4()))
        # The CLI answers a blank prompt by itself, and calls that success.
        content = text.encode(errors="replace").decode() if text.strip() else "(no content)"
        message = {"role": "user", "content": content}
        # Unless it is `client_composed`, "@/path" sends a file past every hook and "/name" runs a command.
        await self._pipes.send({"type": "user", "message": message, "uuid": id, "client_composed": True})

    async def _leave(self) -> None:
        """Let the CLI save the conversation, and say what a turn that was cut short has cost."""
        self._callbacks.answered = True
        with anyio.move_on_after(EXIT_GRACE):
            # With its input closed the CLI heeds no hook, so nothing may be left that could start a turn.
            await self._wire.command("interrupt", cancel_queued=True)
            for task in tuple(self._background):
                await self._wire.command("stop_task", task_id=task)
            if self._background:
                await self._wire.command("interrupt", cancel_queued=True)
            await self._wire.end_input()
            await self._wire.silent.wait()
            await self._pipes.child.wait()

    async def _handle(self, frame: Frame) -> None:
        match frame:
            case {"type": "stream_event", "event": event}:
                self._host.heard()
                if not frame.get("parent_tool_use_id"):
                    await self._meter.stream(event)
            case {"type": "assistant", "message": message}:
                await self._meter.message(message)
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block.get("type") == "tool_result":
                        self._callbacks.result(block)
            case {"type": "system", "subtype": "init", "session_id": id}:
                self._named(id)
            case {"type": "system", "subtype": "background_tasks_changed", "tasks": tasks}:
                self._background.update(task["task_id"] for task in tasks)
            case {"type": "system", "status": "requesting"}:
                await self._ask_price()  # The CLI is waiting for the model now, so no call is delayed.
            case {"type": "result"} if self._result is None and self._answers_us(frame):
                self._callbacks.answered = True
                await self._meter.flush()
                self._meter.settle(frame.get("total_cost_usd", 0.0), frame.get("modelUsage", {}))
                self._result = frame
                self._over.set()
            case _ if frame.get("type") not in _ROUTINE:
                self._pipes.odd(frame)
        self._trouble.note(frame)

    async def _ask_price(self) -> None:
        """A budget must be able to end a long turn, and only the CLI knows its prices."""
        if self._meter.unpriced and anyio.current_time() >= self._price_after:
            self._meter.unpriced = False
            await self._wire.ask("get_usage", self._price, skip_behaviors=True, detached=True)

    def _answers_us(self, result: Frame) -> bool:
        """On a resume, the CLI first reports to itself on commands that it finds unfinished."""
        ours = not self._prompts.isdisjoint(result.get("user_message_uuids", ()))
        return ours or result.get("origin", {}).get("kind") in (None, "human")

    def _baseline(self, answer: Frame) -> None:
        if totals := answer.get("session"):
            self._meter.begin_at(totals["total_cost_usd"], totals["model_usage"])

    def _price(self, answer: Frame) -> None:
        if totals := answer.get("session"):
            self._meter.price(totals["total_cost_usd"])
        if answer.get("rate_limits_available"):
            self._price_after = anyio.current_time() + SUBSCRIPTION_PRICING_INTERVAL

    def _fail(self, error: Exception) -> None:
        if not self._over.is_set():
            self._error = error
            self._over.set()
