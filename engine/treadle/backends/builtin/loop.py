"""Asks the model and runs its calls, until it stops."""

from contextlib import AbstractAsyncContextManager

import anyio

from treadle._events.results import ToolResult
from treadle.backends.builtin.model_client import ModelClient
from treadle.backends.protocol import Host
from treadle.backends.silence import nudge

_INTERRUPTED = ToolResult(text="The call was interrupted.", is_error=True)


class Loop:
    def __init__(self, host: Host, client: ModelClient) -> None:
        self._host, self._client = host, client
        self._results: list[ToolResult] = []

    def connect(self) -> AbstractAsyncContextManager[object]:
        return self._client.connect()

    async def reply(self, text: str) -> str:
        messages, empty_replies = [text], 0
        while True:
            await anyio.lowlevel.checkpoint()
            results, self._results = self._results, []
            thought = await self._client.think(results, [*messages, *self._host.take_messages()])
            # Each call has a result from now on, so the history stays whole if the turn is cut short.
            self._results = [_INTERRUPTED] * len(thought.calls)
            await self._host.step(
                thought.text, thought.usage, continues=thought.is_empty, model=thought.model
            )
            if not (thought.calls or thought.is_empty):
                return thought.text
            empty_replies = empty_replies + 1 if thought.is_empty else 0
            messages = [nudge(empty_replies)] if empty_replies else []
            for place, call in enumerate(thought.calls):
                self._results[place] = await self._host.call(call.tool, call.input, call_id=call.call_id)
