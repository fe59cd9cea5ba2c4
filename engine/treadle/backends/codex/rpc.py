"""The app server's requests and answers, for one task to make and read."""

import json
from collections import deque
from collections.abc import Mapping
from itertools import count
from typing import Any

from treadle.backends.driver.pipes import Pipes
from treadle.backends.protocol import BackendError

Message = dict[str, Any]


class Rejected(BackendError):
    """The server answered a request with an error."""


class Rpc:
    """Owns the server's messages that came while an answer was awaited."""

    def __init__(self, pipes: Pipes) -> None:
        self.pipes = pipes
        self._ids = count(1)
        self._unread: deque[Message] = deque()

    async def ask(self, method: str, **params: object) -> Message:
        await self.send({"id": (id := next(self._ids)), "method": method, "params": params})
        while True:
            message = await self._receive()
            if "method" in message:
                self._unread.append(message)
            elif message.get("id") == id and "error" in message:
                raise Rejected(f"Codex refused {method}: {message['error'].get('message')}")
            elif message.get("id") == id:
                result: Message = message["result"]
                return result

    async def next(self) -> Message:
        """The server's next request or notification."""
        while not self._unread:
            if "method" in (message := await self._receive()):
                return message
        return self._unread.popleft()

    async def send(self, message: Mapping[str, Any]) -> None:
        # The server passes over a line with half of a surrogate pair, and would never answer.
        await self.pipes.send(json.loads(json.dumps(message, ensure_ascii=False).encode(errors="replace")))

    async def _receive(self) -> Message:
        if (message := await self.pipes.receive()) is None:
            raise await self.pipes.death()
        return message
