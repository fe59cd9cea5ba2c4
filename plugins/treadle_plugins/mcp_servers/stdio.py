"""MCP over a child's pipes. The SDK's own transport would start the process outside the engine's runner."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from treadle import Child

MAX_MESSAGE = 64 << 20
_HUNG_UP = (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError)


@asynccontextmanager
async def over_pipes(child: Child, hung_up: Callable[[], object]) -> AsyncIterator[tuple[Any, Any]]:
    heard, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, to_say = anyio.create_memory_object_stream[SessionMessage]()

    async def listen() -> None:
        lines = BufferedByteReceiveStream(child.stdout)
        with heard, suppress(anyio.DelimiterNotFound, *_HUNG_UP):
            while True:
                line = await lines.receive_until(b"\n", MAX_MESSAGE)
                with suppress(ValueError):  # servers print banners and logs here
                    await heard.send(
                        SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
                    )
        hung_up()

    async def speak() -> None:
        async for item in to_say:
            with suppress(*_HUNG_UP):
                line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                await child.stdin.send(line.encode() + b"\n")

    with heard, incoming, outgoing, to_say:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen)
            tasks.start_soon(speak)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()
