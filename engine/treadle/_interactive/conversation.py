"""One conversation in a person's Claude Code, which the engine takes for a backend's.

The roles are reversed: the engine cannot prompt this CLI, and can only answer its hooks. So the hook for a
prompt waits until the engine asks for a reply, and a reply lasts until the Stop hook. That one in turn waits
to learn whether the turn is complete, or whether a block has led to a further reply.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import anyio

from treadle._engine.api import Api
from treadle._errors import UnknownAgent
from treadle._events.events import ErrorKind
from treadle._interactive.calls import InteractiveCalls
from treadle._interactive.transcript import Transcript
from treadle._tasks import Scopes
from treadle.backends.bridge import NAME
from treadle.backends.claude.outputs import output_of, text_of
from treadle.backends.protocol import BackendError, Host

Hook = dict[str, Any]
Answer = dict[str, Any]
INTERRUPTED = "The person interrupted the turn."
_UNPROMPTED = "Claude Code has begun a turn by itself."
_POLL = 0.2
_ERROR_KINDS: dict[str, ErrorKind] = {
    "authentication_failed": "auth",
    "billing_error": "auth",
    "rate_limit": "rate_limit",
    "model_not_found": "model",
}


@dataclass
class _Reply:
    """The time for which the model has the floor."""

    calls: InteractiveCalls
    answer: asyncio.Future[str | BackendError] = field(default_factory=asyncio.Future)
    hooks: Scopes = field(default_factory=Scopes)
    """The hooks that wait for a call's chain, and so must be let go when the reply ends."""
    prompt_id: str | None = None
    """None while Claude Code waits for a prompt, so that the next one joins this turn."""


class InteractiveConversation:
    """Owns the reply under way, and the text that the model has yet to be given."""

    def __init__(self, api: Api, host: Host, transcript: Path, since: datetime) -> None:
        self.host, self._api = host, api
        self._path, self._since = transcript, since
        self._transcripts: dict[str | None, Transcript] = {None: Transcript(host, transcript, since)}
        self._reply: _Reply | None = None
        self._replying = anyio.Event()
        self._unread: list[str] = []
        self._prompt_ids: set[str | None] = set()
        self._queued: list[str] = []
        self._instructions: str | None = None

    def connect(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def reply(self, text: str) -> str:
        if self._instructions is None:
            # Claude Code has its own system prompt, and reads CLAUDE.md itself. Only the spawn's are new.
            instructions = self.host.agent.instructions
            self._instructions = instructions and await self.host.screened(instructions, "instructions")
            await anyio.lowlevel.checkpoint()  # A hook that failed has ended the turn.
            self._unread.append(self._instructions)
        self._unread.append(text)
        reply = _Reply(InteractiveCalls(self.host))
        try:
            async with anyio.create_task_group() as reply.calls.tasks:
                self._reply = reply
                self._replying.set()
                reply.calls.tasks.start_soon(self._follow, reply)
                answer = await reply.answer
                reply.calls.tasks.cancel_scope.cancel()
        finally:
            self._close(reply)
        if isinstance(answer, BackendError):
            raise answer
        return answer

    async def make_way(self, prompt: Hook) -> None:
        """End the turn before this prompt, if the person cut it short and the transcript has not said so."""
        if (reply := self._reply) and reply.prompt_id not in (None, prompt.get("prompt_id")):
            await self._read(reply)
            await self._interrupt(reply)
            await self._next_move()

    async def prompted(self, hook: Hook) -> Answer:
        """The plugins have let this prompt through. Claude Code can add to it, but cannot change it."""
        if not isinstance(reply := await self._next_move(), _Reply):
            return {"decision": "block", "reason": reply}
        before, typed, after = self._take_unread().partition(hook["prompt"].strip() or "\0")
        if hook["prompt"].strip() and not typed:
            reason = "A plugin changed this prompt, which Claude Code cannot do, so it was not sent."
            if reply.prompt_id is None:
                self.host.end("hook_failed", reason)
                self._close(reply)
                await self._next_move()
            return {"decision": "block", "reason": f"{reason} You can send this instead:\n\n{before}"}
        if reply.prompt_id is not None:
            self._queued.append(hook["prompt"])
        reply.prompt_id = hook.get("prompt_id")
        self._prompt_ids.add(reply.prompt_id)
        return _with_context(hook, before.strip(), after.strip())

    async def keep_up(self, hook: Hook) -> None:
        """Begin a turn if Claude Code has, with no hook. It does so for a prompt that it had queued."""
        if (prompt_id := hook.get("prompt_id")) in self._prompt_ids:
            return
        self._prompt_ids.add(prompt_id)
        texts, self._queued = self._queued, []
        if self._reply is None:
            await self._api.session.send(self.host.agent.id, "\n\n".join(texts) or _UNPROMPTED)
            await self._next_move()
            self._take_unread()  # The model has it already.
        if self._reply:
            self._reply.prompt_id = prompt_id

    async def before_call(self, hook: Hook) -> Answer:
        async def judge(reply: _Reply) -> Answer:
            await self._transcript(hook).catch_up(hook["tool_use_id"], reply.calls.finished)
            # Here the shell keeps its folder from one command to the next, and guards resolve paths by it.
            self.host.agent.cwd = Path(hook["cwd"])
            if self._is_plugin_tool(hook):
                return {}  # It passes the hooks when it arrives over MCP.
            decision = await reply.calls.before(hook["tool_use_id"], hook["tool_name"], hook["tool_input"])
            return _specific(hook, decision)

        answer = await self._within_reply(judge)
        return refusal(hook, answer) if isinstance(answer, str) else answer

    async def after_call(self, hook: Hook) -> Answer:
        id, tool = hook["tool_use_id"], hook["tool_name"]

        async def show(reply: _Reply) -> Answer:
            if not reply.calls.is_open(id):
                return refusal(hook, "The turn in which this call began has ended.")
            reply.calls.succeeded(id, tool, hook["tool_input"])
            return _specific(hook, await reply.calls.after(id, tool, hook["tool_response"]))

        answer = {} if self._is_plugin_tool(hook) else await self._within_reply(show)
        return refusal(hook, answer) if isinstance(answer, str) else answer

    async def after_batch(self, hook: Hook) -> Answer:
        """The last moment before the model's next request."""

        async def close(reply: _Reply) -> Answer:
            await self._read(reply)
            texts = []
            for call in hook["tool_calls"]:
                if not self._is_plugin_tool(call):
                    input = call["tool_input"] if isinstance(call["tool_input"], dict) else {}
                    text = text_of(call.get("tool_response"))
                    texts.append(await reply.calls.close(call["tool_use_id"], call["tool_name"], input, text))
            await anyio.sleep(0)  # The last call may have ended the turn, as by its limit on steps.
            if "agent_id" not in hook:  # Messages are for the agent, and not for a sub-agent.
                texts.append(self._take_unread())
                self._queued.clear()  # Claude Code hands over what it has queued at this point.
            return _with_context(hook, *texts)

        answer = await self._within_reply(close)
        return refusal(hook, answer) if isinstance(answer, str) else answer

    async def compacted(self, hook: Hook) -> Answer:
        return _with_context(hook, await self.host.compacted(), self._instructions or "")

    async def stopped(self, hook: Hook) -> Answer:
        if reply := self._reply:
            await self._transcript(hook).catch_up(None, reply.calls.finished)
            if any(map(_may_call_tools, hook.get("background_tasks", ()))):
                reply.prompt_id = None  # The turn lasts until Claude Code has heard from its sub-agents.
                return {}
            await self._read(reply)
            self._close(reply, hook.get("last_assistant_message", ""))
        if isinstance(move := await self._next_move(), _Reply):
            move.prompt_id = hook.get("prompt_id")
            return {"decision": "block", "reason": self._take_unread()}
        return {"systemMessage": move} if move else {}

    def failed(self, hook: Hook) -> None:
        if self._reply and "agent_id" not in hook:
            said = hook.get("last_assistant_message") or hook.get("error_details") or hook["error"]
            self._close(self._reply, BackendError(said, kind=_ERROR_KINDS.get(hook["error"])))

    def _close(self, reply: _Reply, answer: str | BackendError = "") -> None:
        if self._reply is reply:
            self._reply, self._replying = None, anyio.Event()
            reply.hooks.cancel()
        if not reply.answer.done():
            reply.answer.set_result(answer)

    async def _within_reply(self, answer: Callable[[_Reply], Awaitable[Answer]]) -> Answer | str:
        """Gives the reason instead, if the turn is over or ends meanwhile."""
        if reply := self._reply:
            with reply.hooks.enter():
                return await answer(reply)
        move = await self._next_move()
        return move if move and isinstance(move, str) else "This call came after the end of its turn."

    async def _next_move(self) -> _Reply | str:
        """Wait for a reply to be under way, or for the turn's end, which is worded unless it is `done`."""
        ending = ""

        async def complete() -> None:
            nonlocal ending
            try:
                turn = await self._api.agent.wait(self.host.agent.id)
                ending = "" if turn.outcome == "done" else f"The turn ended as {turn.outcome}. {turn.reason}"
            except UnknownAgent:
                ending = "A plugin has closed the agent."
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(complete)
            while self._reply is None:
                await self._replying.wait()
            tasks.cancel_scope.cancel()
            return self._reply
        return ending

    def _is_plugin_tool(self, call: Hook) -> bool:
        return call["tool_name"] in (f"mcp__{NAME}__{name}" for name in self._api.offered())

    def _take_unread(self) -> str:
        texts, self._unread = [*self._unread, *self.host.take_messages()], []
        return "\n\n".join(filter(None, texts))

    def _transcript(self, hook: Hook) -> Transcript:
        if (subagent := hook.get("agent_id")) not in self._transcripts:
            path = self._path.with_suffix("") / "subagents" / f"agent-{subagent}.jsonl"
            self._transcripts[subagent] = Transcript(self.host, path, self._since)
        return self._transcripts[subagent]

    async def _read(self, reply: _Reply) -> None:
        for transcript in list(self._transcripts.values()):
            await transcript.read(reply.calls.finished)

    async def _follow(self, reply: _Reply) -> None:
        """No hook runs when the person presses Esc or turns a call down."""
        while reply.prompt_id is None or self._transcripts[None].interrupted_prompt != reply.prompt_id:
            await anyio.sleep(_POLL)
            await self._read(reply)
        await self._interrupt(reply)

    async def _interrupt(self, reply: _Reply) -> None:
        await reply.calls.settle()
        if self._reply is reply:
            self.host.end("aborted", INTERRUPTED)
            self._close(reply)


def refusal(hook: Hook, reason: str) -> Answer:
    """Stops Claude Code. A call that has not run is denied, and a result is withheld if it can be."""
    specific: Answer = {}
    if hook["hook_event_name"] == "PreToolUse":
        specific = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    elif isinstance(response := hook.get("tool_response"), dict):
        output = output_of(hook["tool_name"], response)
        specific = (
            {"updatedToolOutput": output.replaced(f"[The result is withheld. {reason}]")} if output else {}
        )
    return {"continue": False, "stopReason": reason, **_specific(hook, specific)}


def _specific(hook: Hook, output: Answer) -> Answer:
    return {"hookSpecificOutput": {"hookEventName": hook["hook_event_name"], **output}} if output else {}


def _with_context(hook: Hook, *texts: str) -> Answer:
    context = "\n\n".join(filter(None, texts))
    return _specific(hook, {"additionalContext": context} if context else {})


def _may_call_tools(task: Hook) -> bool:
    return task.get("type") in ("subagent", "workflow") and task.get("status") in ("running", "pending")
