"""Accepting connections on the listeners of one private network."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from anyio.abc import ByteStream, SocketStream

from treadle._network.http import BROKEN
from treadle._tasks import Tasks

MAX_CONNECTIONS = 128
"""More wait their turn, so that one agent cannot use up the engine's descriptors."""
LAST_WORDS = 1.0
"""Seconds in which what a command sent just before its end can still arrive."""
Handler = Callable[[ByteStream], Awaitable[None]]


class Acceptor:
    """Owns the connections and their tasks, and not the listeners. A listener at rest costs no task."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._loop = asyncio.get_running_loop()
        self._handlers: dict[socket.socket, Handler] = {}
        self._connections: set[asyncio.Task[None]] = set()

    def add(self, listener: socket.socket, handler: Handler) -> None:
        listener.setblocking(False)
        self._handlers[listener] = handler
        self._watch()

    def remove(self, listener: socket.socket) -> None:
        if self._handlers.pop(listener, None):
            self._loop.remove_reader(listener)

    async def close(self) -> None:
        for listener in list(self._handlers):
            self._accept(listener)
            self.remove(listener)
        try:
            if self._connections:
                await asyncio.wait(self._connections, timeout=LAST_WORDS)
        finally:
            for connection in self._connections:
                connection.cancel()
        if self._connections:
            await asyncio.wait(self._connections)

    def _watch(self) -> None:
        for listener in self._handlers:
            self._loop.add_reader(listener, self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        while len(self._connections) < MAX_CONNECTIONS:
            try:
                client, _ = listener.accept()
            except BlockingIOError:
                return
            except OSError:  # The engine is out of descriptors, and trying again at once would spin.
                self._loop.call_later(1, self._watch)
                break
            self._start(client, self._handlers[listener])
        self._loop.remove_reader(listener)

    def _start(self, client: socket.socket, handler: Handler) -> None:
        async def serve() -> None:
            with suppress(*BROKEN, ValueError):  # anyio raises the last for a socket that was reset.
                stream = await SocketStream.from_socket(client)
                try:
                    await handler(stream)
                finally:
                    await anyio.aclose_forcefully(stream)

        def ended(task: asyncio.Task[None]) -> None:
            client.close()
            self._connections.discard(task)
            self._watch()

        task = self._tasks.start(serve())
        self._connections.add(task)
        task.add_done_callback(ended)
