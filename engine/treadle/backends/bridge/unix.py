"""The bridge over a private unix socket, which a CLI reaches through a stdio relay."""

import os
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any, cast

import anyio
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.server.stdio import stdio_server

from treadle._temp import TempFolder
from treadle.backends.bridge import MAX_MESSAGE
from treadle.backends.bridge.server import Bridge

_HUNG_UP = (anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError)


@dataclass(frozen=True, kw_only=True)
class Relay:
    """The stdio MCP server for a CLI to start."""

    argv: tuple[str, ...]
    token: str = field(repr=False)
    """The relay reads it from the variable `TOKEN_VARIABLE`."""
    folder: Path
    """Holds the socket. A sandbox around the CLI must let it in."""


@asynccontextmanager
async def over_socket(bridge: Bridge) -> AsyncIterator[Relay]:
    # Other agents run as the same user, so file modes alone would not keep them out.
    token = secrets.token_urlsafe()
    bridge.host.redact(token)
    # A socket's path holds about 100 bytes.
    parent = gettempdir() if len(os.fsencode(gettempdir())) < 64 else "/tmp"
    with TempFolder(parent) as folder:
        path = Path(folder, "bridge.sock")
        listener = await anyio.create_unix_listener(path, mode=0o600)
        async with listener, anyio.create_task_group() as tasks:
            tasks.start_soon(listener.serve, partial(_serve, bridge, token))
            bridge.host.observe("bridge.open", transport="socket", address=str(path))
            argv = (sys.executable, "-IS", str(Path(__file__).with_name("relay.py")), str(path))
            yield Relay(argv=argv, token=token, folder=path.parent)
            tasks.cancel_scope.cancel()


async def _serve(bridge: Bridge, token: str, stream: SocketStream) -> None:
    async with stream:
        lines = _Lines(stream)
        if not secrets.compare_digest((await anext(lines, "")).encode(), token.encode()):
            return
        file = cast(Any, lines)
        async with stdio_server(file, file) as (reader, writer):
            await bridge.server.run(reader, writer, bridge.server.create_initialization_options())
        bridge.reached = False


class _Lines:
    """A socket as the text file that the SDK's stdio transport reads and writes."""

    def __init__(self, stream: SocketStream) -> None:
        self._stream = stream
        self._buffered = BufferedByteReceiveStream(stream)

    def __aiter__(self) -> "_Lines":
        return self

    async def __anext__(self) -> str:
        try:
            return (await self._buffered.receive_until(b"\n", MAX_MESSAGE)).decode(errors="replace")
        except _HUNG_UP:
            raise StopAsyncIteration from None

    async def write(self, text: str) -> None:
        with suppress(*_HUNG_UP):
            await self._stream.send(text.encode())

    async def flush(self) -> None:
        """Nothing is held back."""
