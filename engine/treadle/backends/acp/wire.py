"""JSON-RPC messages over a child's stdin and stdout, as a transport for the SDK."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import ValidationError

from treadle._errors import describe
from treadle._process.runner import Child
from treadle.backends.bridge.server import MAX_MESSAGE
from treadle.backends.protocol import Host

Listener = Callable[[str, Any], Awaitable[bool]]
"""Takes a notification's method and parameters, and says whether it knew them."""


class Wire:
    """Notifications go straight to `notify`, in order: the SDK would give each a task of its own."""

    def __init__(self, host: Host, child: Child, notify: Listener) -> None:
        self._host, self._child, self._notify = host, child, notify
        self._lines = BufferedByteReceiveStream(child.stdout)
        self._sending = anyio.Lock()
        self.fault: str | None = None
        """Why reading stopped, if not because the agent's output ended."""

    async def send(self, message: dict[str, Any]) -> None:
        # An agent that has gone is noticed by `receive`, which fails whatever is waiting for it.
        async with self._sending:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                await self._child.stdin.send(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        try:
            while (message := await self._take(await self._lines.receive_until(b"\n", MAX_MESSAGE))) is None:
                pass
        except (anyio.IncompleteRead, anyio.ClosedResourceError):
            return None
        except anyio.DelimiterNotFound:
            self.fault = f"sent a message of more than {MAX_MESSAGE >> 20} MiB"
            return None
        except Exception as error:
            self.fault = f"sent a message that could not be handled: {describe(error)}"
            return None
        return message

    async def _take(self, line: bytes) -> dict[str, Any] | None:
        text = line.decode(errors="replace")
        with suppress(json.JSONDecodeError, ValidationError):
            match message := json.loads(text):  # not orjson: JavaScript writes lone surrogates
                case {"jsonrpc": "2.0", "id": _}:
                    return dict(message)
                case {"method": "$/cancel_request"}:
                    return dict(message)
                case {"method": str(method)} if await self._notify(method, message.get("params")):
                    return None
        self._host.observe("cli.oddity", line=text[:500])
        return None

    async def close(self) -> None:
        """The runner closes the pipes."""
