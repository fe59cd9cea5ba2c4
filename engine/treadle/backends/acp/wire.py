"""A CLI's pipes as a transport for the SDK."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from treadle.backends.driver.pipes import Pipes

Listener = Callable[[str, Any], Awaitable[bool]]
"""Takes a notification's method and parameters, and says whether it knew them."""


class Wire:
    """Notifications go straight to `notify`, in order: the SDK would give each a task of its own."""

    def __init__(self, pipes: Pipes, notify: Listener) -> None:
        self._pipes, self._notify = pipes, notify
        self.fault: Exception | None = None
        """Why reading stopped, if not because the agent's output ended."""

    async def send(self, message: dict[str, Any]) -> None:
        await self._pipes.send(message)

    async def receive(self) -> dict[str, Any] | None:
        try:
            while (message := await self._pipes.receive()) is not None:
                with suppress(ValidationError):
                    match message:
                        case {"jsonrpc": "2.0", "id": _} | {"method": "$/cancel_request"}:
                            return message
                        case {"method": str(method)} if await self._notify(method, message.get("params")):
                            continue
                self._pipes.odd(message)
        except Exception as error:
            self.fault = error
        return None

    async def close(self) -> None:
        """The runner closes the pipes."""
