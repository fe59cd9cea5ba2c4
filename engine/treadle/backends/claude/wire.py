"""A CLI's pipes as a transport for the SDK."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import anyio
from claude_agent_sdk import Transport

from treadle.backends.driver.pipes import Pipes

Frame = dict[str, Any]


class Wire(Transport):
    """Hands the SDK its control frames, and `handle` the rest, in the order in which the CLI wrote them.

    So a step is reported before the hooks of its calls start, and no unread stream can stall them.
    """

    def __init__(
        self,
        pipes: Pipes,
        *,
        settings: Mapping[str, Any],
        handle: Callable[[Frame], Awaitable[None]],
        ended: Callable[[Exception], None],
    ) -> None:
        """`settings` join the SDK's first request. They may be too long, or too private, for argv."""
        self._pipes, self._settings = pipes, settings
        self._handle, self._ended = handle, ended
        self._waiting: dict[str, Callable[[Frame], None]] = {}
        self._asked = 0
        self.silent = anyio.Event()
        """Set when the CLI's output has ended."""

    async def ask(self, subtype: str, then: Callable[[Frame], None], **fields: object) -> None:
        """Send a request without waiting. `then` gets the answer, which is empty after an error."""
        self._asked += 1
        id = f"treadle-{self._asked}"
        self._waiting[id] = then
        await self._pipes.send(
            {"type": "control_request", "request_id": id, "request": {"subtype": subtype, **fields}}
        )

    async def command(self, subtype: str, **fields: object) -> None:
        """Send a request, and wait until the CLI has answered it or gone."""
        if not self.silent.is_set():
            answered = anyio.Event()
            await self.ask(subtype, lambda _: answered.set(), **fields)
            await answered.wait()

    async def write(self, data: str) -> None:
        frame = json.loads(data)
        if self._settings:
            frame["request"] |= self._settings
            self._settings = {}
        await self._pipes.send(frame)

    async def read_messages(self) -> AsyncIterator[Frame]:
        try:
            while (frame := await self._pipes.receive()) is not None:
                match frame:
                    case {"type": "control_response", "response": {"request_id": id}} if id in self._waiting:
                        self._waiting.pop(id)(frame["response"].get("response") or {})
                    case {"type": "control_request" | "control_response" | "control_cancel_request"}:
                        yield frame
                    case _:
                        await self._handle(frame)
            self._ended(await self._pipes.death())
        except Exception as error:
            self._ended(error)
        self.silent.set()
        for then in self._waiting.values():
            then({})

    def is_ready(self) -> bool:
        return self._pipes.child.returncode is None

    async def end_input(self) -> None:
        await self._pipes.child.stdin.aclose()

    async def connect(self) -> None:
        """The runner has started the process."""

    async def close(self) -> None:
        """The runner ends the process."""
