"""One of Codex's turns: a prompt, and all that follows until its answer."""

from collections.abc import Callable
from contextlib import suppress

import anyio

from treadle._events.usage import Usage
from treadle.backends.codex.failure import failure
from treadle.backends.codex.meter import Meter
from treadle.backends.codex.rpc import Message, Rejected, Rpc
from treadle.backends.codex.tools import Tools
from treadle.backends.protocol import BackendError, Host

INTERRUPT_GRACE = 3
_UNKNOWN_METHOD = -32601
_OWN_TOOLS = (
    *("commandExecution", "fileChange", "mcpToolCall", "collabAgentToolCall", "subAgentActivity"),
    *("webSearch", "imageView", "imageGeneration"),
)


class CodexTurn:
    """Owns the turn's id, its answer so far, and the usage of a compaction that is under way."""

    def __init__(
        self, host: Host, rpc: Rpc, tools: Tools, meter: Meter, thread: str, on_stored: Callable[[], None]
    ) -> None:
        """`on_stored` is called when the prompt has become part of the stored conversation."""
        self._host, self._rpc, self._tools, self._meter = host, rpc, tools, meter
        self._thread, self._on_stored = thread, on_stored
        self._id: str | None = None
        self._answer = ""
        self._compaction: Usage | None = None

    async def run(self, text: str) -> str:
        # A resume gives the thread an environment again, and with it Codex's own ways to change files.
        started = await self._rpc.ask(
            "turn/start", threadId=self._thread, input=_input(text), environments=[]
        )
        self._id = started["turn"]["id"]
        try:
            while (ending := await self._handle(await self._rpc.next())) is None:
                pass
        except BaseException:
            with anyio.move_on_after(INTERRUPT_GRACE, shield=True), suppress(BackendError):
                await self._interrupt()
            raise
        if ending["status"] != "completed":
            raise failure(ending.get("error") or {"message": f"the turn ended as {ending['status']}"})
        await self._meter.step(Usage())  # A server that counts no tokens causes no notice.
        return self._answer

    async def _handle(self, message: Message) -> Message | None:
        """Gives the turn once that has ended."""
        params = message.get("params") or {}
        self._host.heard()
        match message["method"], params:
            case "item/tool/call", _:
                await self._serve(message["id"], params)
            case method, _ if "id" in message:
                self._rpc.pipes.odd(message)
                error = {"code": _UNKNOWN_METHOD, "message": f"{method} is not offered"}
                await self._rpc.send({"id": message["id"], "error": error})
            case "item/started", {"item": {"type": kind}} if kind in _OWN_TOOLS:
                raise BackendError(f"Codex used a tool of its own ({kind}), which no hook can judge.")
            case "item/started", {"item": {"type": "contextCompaction"}}:
                self._compaction = Usage()
            case "item/completed", {"item": item}:
                await self._complete(item)
            case "thread/tokenUsage/updated", {"tokenUsage": notice}:
                await self._count(self._meter.news_in(notice), params["turnId"])
            case "model/rerouted", {"toModel": model}:
                self._meter.model = model
            case "turn/completed", {"turn": dict(turn)} if turn["id"] == self._id:
                return turn
        return None

    async def _complete(self, item: Message) -> None:
        match item["type"]:
            case "userMessage":
                self._on_stored()
            case "agentMessage":
                self._answer = item["text"]
                self._meter.texts.append(item["text"])
            case "contextCompaction":
                usage, self._compaction = self._compaction, None
                if reminder := await self._host.compacted(usage=usage):
                    self._host.send(reminder)

    async def _count(self, usage: Usage, turn: str) -> None:
        if turn != self._id:
            return  # A resume repeats the last notice of an earlier turn.
        if self._compaction is None:
            await self._meter.step(usage)
        else:
            self._compaction += usage
            self._host.spend(usage)

    async def _serve(self, request: object, call: Message) -> None:
        self._meter.has_called, self._answer = True, ""
        arguments = call["arguments"] if isinstance(call["arguments"], dict) else {}
        result = await self._host.call(self._tools.true_name(call["tool"]), arguments, call_id=call["callId"])
        # Given a result after the turn has ended, Codex would ask its model again.
        await anyio.lowlevel.checkpoint_if_cancelled()
        if messages := self._host.take_messages():
            steering = _input("\n\n".join(messages))
            await self._rpc.ask("turn/steer", threadId=self._thread, expectedTurnId=self._id, input=steering)
        content = [{"type": "inputText", "text": result.message}]
        await self._rpc.send(
            {"id": request, "result": {"success": not result.failed, "contentItems": content}}
        )

    async def _interrupt(self) -> None:
        """Let Codex store the conversation, and say what the request that was cut short has cost."""
        try:
            await self._rpc.ask("turn/interrupt", threadId=self._thread, turnId=self._id)
        except Rejected:
            return  # The turn has ended meanwhile.
        while True:
            match await self._rpc.next():
                case {"method": "item/completed", "params": {"item": {"type": "userMessage"}}}:
                    self._on_stored()
                case {"method": "thread/tokenUsage/updated", "params": params}:
                    usage = self._meter.news_in(params["tokenUsage"])
                    self._host.spend(usage if params["turnId"] == self._id else Usage())
                case {"method": "turn/completed"}:
                    return


def _input(text: str) -> list[Message]:
    return [{"type": "text", "text": text}]
