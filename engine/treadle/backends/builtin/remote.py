"""A model behind an API in the place of the loop's model. The slow imports wait until it connects."""

import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TypeVar

import anyio

from treadle._events.results import ToolResult
from treadle.backends.builtin.model_client import Limits, Thought
from treadle.backends.protocol import Host

if TYPE_CHECKING:
    from treadle.backends.builtin.dialogue import Dialogue

T = TypeVar("T")
# Threads that import one package's modules in different orders can see them half made.
_IMPORTING = threading.Lock()


class RemoteClient:
    """The history is on disk, so each connection can start afresh."""

    _dialogue: "Dialogue"

    def __init__(self, host: Host, model: str, limits: Limits) -> None:
        self._host, self._model, self._limits = host, model, limits

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        self._dialogue = await importing(self._load)
        async with self._dialogue.connected():
            yield

    async def think(self, results: Sequence[ToolResult], messages: Sequence[str]) -> Thought:
        return await self._dialogue.think(results, messages)

    def _load(self) -> "Dialogue":
        from treadle.backends.builtin.dialogue import Dialogue

        return Dialogue(self._host, self._model, self._limits)


async def importing(load: Callable[[], T]) -> T:
    """Run `load` in a thread: its imports take seconds, in which other agents must go on."""

    def locked() -> T:
        with _IMPORTING:
            return load()

    return await anyio.to_thread.run_sync(locked, abandon_on_cancel=True)
