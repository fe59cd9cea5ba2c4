"""JSON lines over a CLI's stdin and stdout."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from treadle._process.runner import Child
from treadle.backends.bridge import MAX_MESSAGE
from treadle.backends.protocol import BackendError, Host


class Pipes:
    def __init__(self, name: str, host: Host, child: Child) -> None:
        self.name, self.child, self._host = name, child, host
        self._lines = BufferedByteReceiveStream(child.stdout)
        self._sending = anyio.Lock(fast_acquire=True)

    async def send(self, message: Mapping[str, Any]) -> None:
        # A CLI that has gone is noticed by `receive`.
        async with self._sending:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                await self.child.stdin.send(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        """The next line that is a JSON object, or None at the end."""
        while True:
            try:
                line = (await self._lines.receive_until(b"\n", MAX_MESSAGE)).decode(errors="replace")
            except (anyio.IncompleteRead, anyio.ClosedResourceError):
                return None
            except anyio.DelimiterNotFound:
                raise BackendError(f"{self.name} sent a message of over {MAX_MESSAGE >> 20} MiB") from None
            with suppress(ValueError):
                # Not orjson: it refuses half a surrogate pair, which JavaScript writes.
                if isinstance(message := json.loads(line), dict):
                    return message
            self.odd(line)

    def odd(self, line: str | Mapping[str, Any]) -> None:
        self._host.observe("cli.oddity", line=(line if isinstance(line, str) else json.dumps(line))[:500])

    async def death(self) -> BackendError:
        """Why there is no answer, once the output has ended."""
        with anyio.move_on_after(1):
            await self.child.wait()
        code, last_words = self.child.returncode, self.child.stderr_tail()[-2000:]
        how = "closed its output" if code is None else f"exited with code {code}"
        return BackendError(f"{self.name} {how} before it had answered. {last_words}".strip())
