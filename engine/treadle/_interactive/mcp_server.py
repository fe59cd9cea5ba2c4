"""The MCP server through which Claude Code calls the plugins' tools, and shows their questions.

The bridge does not serve here. It belongs to one agent, while Claude Code lists tools before the first
prompt. And this server keeps to a revision of MCP in which it may ask at any time, and not only in a call.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import anyio
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from treadle import __version__
from treadle._events.results import ToolResult
from treadle._tools.spec import ToolSpec
from treadle.backends.bridge import MAX_MESSAGE, NAME

Message = dict[str, Any]
HUNG_UP = (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)
_REVISION = "2025-11-25"
_NO_SUCH_METHOD = -32601
_TOOL_HINTS = {"anthropic/alwaysLoad": True, "anthropic/maxResultSizeChars": 500_000}


class McpServer:
    """Owns Claude Code's connection, and the questions that wait for an answer on it."""

    def __init__(
        self,
        tools: Callable[[], Mapping[str, ToolSpec]],
        call: Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]],
    ) -> None:
        self._tools, self._call = tools, call
        self._stream: SocketStream | None = None
        self._sending = anyio.Lock()
        self._ids = count(1)
        self._questions: dict[object, asyncio.Future[Message]] = {}
        self.reached = anyio.Event()

    @property
    def is_connected(self) -> bool:
        return self._stream is not None

    async def serve(self, token: str, stream: SocketStream) -> None:
        lines = BufferedByteReceiveStream(stream)
        async with stream, anyio.create_task_group() as tasks:
            with suppress(*HUNG_UP):
                is_known = await lines.receive_until(b"\n", MAX_MESSAGE) == token.encode()
                while is_known:
                    message = json.loads(await lines.receive_until(b"\n", MAX_MESSAGE))
                    tasks.start_soon(self._handle, stream, message)
            if self._stream is stream:
                self._stream = None
                for id in list(self._questions):
                    self._questions.pop(id).set_result({})
            tasks.cancel_scope.cancel()

    async def elicit(self, text: str, fields: Message) -> Message:
        """Show a form, and return its result. That is empty if Claude Code is not connected."""
        if (stream := self._stream) is None:
            return {}
        schema = {"type": "object", "properties": fields, "required": list(fields)}
        params = {"message": text, "requestedSchema": schema}
        id = f"question-{next(self._ids)}"
        answer = self._questions[id] = asyncio.Future[Message]()
        try:
            await self._send(stream, id=id, method="elicitation/create", params=params)
            return await asyncio.shield(answer)
        finally:
            if self._questions.pop(id, None):  # Whoever asked has given up, so the dialog is taken down.
                with anyio.move_on_after(1, shield=True):
                    await self._send(stream, method="notifications/cancelled", params={"requestId": id})

    async def _handle(self, stream: SocketStream, message: Message) -> None:
        match message:
            case {"id": id, "method": "initialize"}:
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": NAME, "version": __version__}}
                await self._send(stream, id=id, result={"protocolVersion": _REVISION, **about})
            case {"method": "notifications/initialized"}:
                self._stream = stream
                self.reached.set()
            case {"id": id, "method": "ping"}:
                await self._send(stream, id=id, result={})
            case {"id": id, "method": "tools/list"}:
                await self._send(stream, id=id, result={"tools": [*map(_listed, self._tools().values())]})
            case {"id": id, "method": "tools/call", "params": {"name": name}} if name in self._tools():
                result = await self._call(name, message["params"].get("arguments") or {})
                content = [{"type": "text", "text": result.message}]
                await self._send(stream, id=id, result={"content": content, "isError": result.failed})
            case {"id": id, "method": _}:
                await self._send(stream, id=id, error={"code": _NO_SUCH_METHOD, "message": "Not found"})
            case {"id": id} if id in self._questions:
                self._questions.pop(id).set_result(message.get("result") or {})

    async def _send(self, stream: SocketStream, **message: object) -> None:
        with suppress(*HUNG_UP):
            async with self._sending:
                await stream.send(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def _listed(tool: ToolSpec) -> Message:
    schema = dict(tool.schema)
    return {"name": tool.name, "description": tool.description, "inputSchema": schema, "_meta": _TOOL_HINTS}
