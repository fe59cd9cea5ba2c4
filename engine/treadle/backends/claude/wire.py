"""The SDK's transport, over a process of the engine's runner."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream
from claude_agent_sdk import Transport

from treadle._process.runner import Child
from treadle.backends.protocol import BackendError

Frame = dict[str, Any]
MAX_FRAME = 64 << 20
_OURS = "treadle-"


class Wire(Transport):
    """Hands the SDK its control frames, and `handle` the rest, in the order in which the CLI wrote them.

    So a step is reported before the hooks of its calls start, and no unread stream can stall them.
    """

    def __init__(
        self,
        child: Child,
        *,
        settings: Mapping[str, Any],
        handle: Callable[[Frame], Awaitable[None]],
        oddity: Callable[[str], None],
        ended: Callable[[Exception | None], None],
    ) -> None:
        """`settings` join the SDK's first request. They may be too long, or too private, for argv."""
        self._child, self._settings = child, settings
        self._handle, self._oddity, self._ended = handle, oddity, ended
        self._waiting: dict[str, Callable[[Frame], None]] = {}
        self._asked = 0
        self.silent = anyio.Event()
        """Set when the CLI's output has ended."""

    async def send(self, frame: Mapping[str, Any]) -> None:
        await self.write(json.dumps(frame) + "\n")

    async def ask(self, subtype: str, then: Callable[[Frame], None] | None = None, **fields: object) -> None:
        """Send a request without waiting. `then` gets the answer, which is empty after an error."""
        self._asked += 1
        id = f"{_OURS}{self._asked}"
        if then:
            self._waiting[id] = then
        await self.send(
            {"type": "control_request", "request_id": id, "request": {"subtype": subtype, **fields}}
        )

    async def command(self, subtype: str, **fields: object) -> None:
        """Send a request, and wait until the CLI has answered it or gone."""
        if not self.silent.is_set():
            answered = anyio.Event()
            await self.ask(subtype, lambda _: answered.set(), **fields)
            await answered.wait()

    async def write(self, data: str) -> None:
        if self._settings:
            frame = json.loads(data)
            frame["request"] |= self._settings
            data, self._settings = json.dumps(frame) + "\n", {}
        # The reader reports a CLI that has gone, and knows why.
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            await self._child.stdin.send(data.encode())

    async def read_messages(self) -> AsyncIterator[Frame]:
        lines = BufferedByteReceiveStream(self._child.stdout)
        try:
            while True:
                if frame := await self._route(await lines.receive_until(b"\n", MAX_FRAME)):
                    yield frame
        except anyio.IncompleteRead:
            self._ended(None)
        except anyio.DelimiterNotFound:
            self._ended(BackendError(f"Claude Code sent a message of more than {MAX_FRAME >> 20} MiB"))
        except Exception as error:
            self._ended(error)
        self.silent.set()
        for then in self._waiting.values():
            then({})

    async def _route(self, line: bytes) -> Frame | None:
        text = line.decode(errors="replace")
        try:
            frame = json.loads(text)  # orjson refuses half a surrogate pair, which JavaScript writes
        except ValueError:
            frame = None
        match frame:
            case {"type": "control_response", "response": {"request_id": str(id)}} if id.startswith(_OURS):
                if then := self._waiting.pop(id, None):
                    then(frame["response"].get("response") or {})
            case {"type": "control_request" | "control_response" | "control_cancel_request"}:
                return dict(frame)
            case {"type": str()}:
                await self._handle(frame)
            case _:
                self._oddity(text)
        return None

    def is_ready(self) -> bool:
        return self._child.returncode is None

    async def end_input(self) -> None:
        await self._child.stdin.aclose()

    async def connect(self) -> None:
        """The runner has started the process."""

    async def close(self) -> None:
        """The runner ends the process."""
