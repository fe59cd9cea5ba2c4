"""The engine's ends of a child's pipes.

A descendant may hold the other ends for ever, so these close when they are told to, not only at end of file.
That happens in the loop's callbacks, outside any task, where anyio's own waits cannot be ended.
"""

import asyncio
import fcntl
import os
import sys
import termios
from collections.abc import Callable
from itertools import count

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.lowlevel import checkpoint

CHUNK = 1 << 16
_SENDS_IN_A_ROW = 16
"""A sender whose child keeps up never has to wait, so after so many it lets other tasks run."""


class Excerpt:
    """The first and the last bytes of a stream, and how many lay between."""

    def __init__(self, *, head: int, tail: int) -> None:
        self._head, self._tail = head, tail
        self._kept = bytearray()
        self.dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - self._head - self._tail) > 0:
            del self._kept[self._head : self._head + excess]
            self.dropped += excess

    def clear(self) -> None:
        self._kept.clear()

    def text(self, errors: str = "replace") -> str:
        gap = b"\n[... %d bytes dropped ...]\n" % self.dropped if self.dropped else b""
        return (self._kept[: self._head] + gap + self._kept[self._head :]).decode(errors=errors)


class Reader(ByteReceiveStream):
    """Hands all that comes to `sink`. Without one, it reads about a chunk ahead of `receive`."""

    def __init__(self, fd: int, sink: Callable[[bytes], object] | None) -> None:
        os.set_blocking(fd, False)
        self._fd, self._sink = fd, sink
        self._unread = bytearray()
        self._changed = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._is_paused = True
        self._read_on()

    async def receive(self, max_bytes: int = CHUNK) -> bytes:
        if self._unread or self._fd < 0:  # Otherwise it is about to wait.
            await checkpoint()
        while not self._unread:
            if self._fd < 0:
                raise anyio.EndOfStream
            self._changed.clear()
            self._read_on()
            await self._changed.wait()
        data = bytes(self._unread[:max_bytes])
        del self._unread[:max_bytes]
        return data

    @property
    def diverted(self) -> bool:
        return self._sink is not None

    def divert(self, sink: Callable[[bytes], object]) -> None:
        self._sink = sink
        sink(bytes(self._unread))
        self._unread.clear()
        self._read_on()

    def catch_up(self) -> None:
        """Take what the pipe holds now, and no more: a descendant may never stop writing."""
        if self._fd >= 0:
            waiting = fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4))
            if size := int.from_bytes(waiting, sys.byteorder):
                self._read(size)

    def close(self) -> None:
        self.catch_up()
        if self._fd >= 0:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = -1
            self._changed.set()

    async def aclose(self) -> None:
        self.close()

    def _read_on(self) -> None:
        if self._is_paused and self._fd >= 0:
            self._is_paused = False
            self._loop.add_reader(self._fd, self._read)

    def _read(self, size: int = CHUNK) -> None:
        try:
            data = os.read(self._fd, size)
        except BlockingIOError:
            return
        if not data:
            self.close()
        elif self._sink:
            self._sink(data)
        else:
            self._unread += data
            if len(self._unread) >= CHUNK:
                self._is_paused = True
                self._loop.remove_reader(self._fd)
            self._changed.set()


class Writer(ByteSendStream):
    """Several tasks may send at once: each item arrives whole."""

    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._turn, self._room = anyio.Lock(fast_acquire=True), asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._sends = count(1)
        self._refusal: type[Exception] | None = None

    async def send(self, item: bytes) -> None:
        if next(self._sends) % _SENDS_IN_A_ROW == 0:
            await checkpoint()
        async with self._turn:
            rest = memoryview(item)
            while rest:
                if self._refusal:
                    raise self._refusal
                try:
                    rest = rest[os.write(self._fd, rest) :]
                except BlockingIOError:
                    self._room.clear()
                    self._loop.add_writer(self._fd, self._wake)
                    await self._room.wait()
                except BrokenPipeError as error:
                    raise anyio.BrokenResourceError from error

    def close(self, refusal: type[Exception] = anyio.ClosedResourceError) -> None:
        if not self._refusal:
            self._refusal = refusal
            self._wake()
            os.close(self._fd)

    async def aclose(self) -> None:
        self.close()

    def _wake(self) -> None:
        self._loop.remove_writer(self._fd)
        self._room.set()
