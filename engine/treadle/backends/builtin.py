"""The `builtin` backend: a short loop over a script or a model's API, with the engine's tools."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import ClassVar

import anyio

from treadle._errors import SpawnError
from treadle._events.events import Model
from treadle._events.results import ToolResult
from treadle._events.sandbox import Sandbox
from treadle.backends.protocol import Abilities, BackendError, Host
from treadle.backends.script import Call, Fail, Hang, Player
from treadle.backends.thinker import Thinker, Thought, WantedCall

_INTERRUPTED = ToolResult(text="The call was interrupted.", is_error=True)


@dataclass(frozen=True)
class Builtin:
    name: ClassVar[str] = "builtin"
    abilities: ClassVar[Abilities] = Abilities()

    def check(self, model: Model | None, env: Mapping[str, str], sandbox: Sandbox | None) -> Sequence[str]:
        if not isinstance(model, str):
            return ()
        from treadle.backends import models

        return models.check(model, env)

    def conversation(self, host: Host) -> "_Loop":
        model = host.agent.model
        if model is None:
            raise SpawnError(
                'the builtin backend needs a model: give --model, such as "script:agent.py:work"'
            )
        if not isinstance(model, str):
            return _Loop(host, _Scripted(Player(model, host.home)))
        from treadle.backends import models

        return _Loop(host, models.ApiThinker(host, model))


class _Loop:
    def __init__(self, host: Host, thinker: Thinker) -> None:
        self._host, self._thinker = host, thinker
        self._results: list[ToolResult] = []

    def connect(self) -> AbstractAsyncContextManager[object]:
        return self._thinker.connect()

    async def reply(self, text: str) -> str:
        messages = [text]
        while True:
            await anyio.lowlevel.checkpoint()
            results, self._results = self._results, []
            thought = await self._thinker.think(results, [*messages, *self._host.take_messages()])
            # Each call has a result from now on, so the history stays whole if the turn is cut short.
            messages, self._results = [], [_INTERRUPTED] * len(thought.calls)
            await self._host.step(thought.text, thought.usage)
            if not thought.calls:
                return thought.text
            for place, call in enumerate(thought.calls):
                self._results[place] = await self._host.call(call.tool, call.input, call_id=call.call_id)


class _Scripted:
    def __init__(self, player: Player) -> None:
        self._player = player

    def connect(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    async def think(self, results: Sequence[ToolResult], messages: Sequence[str]) -> Thought:
        move = self._player.play("\n\n".join([*(result.message for result in results), *messages]))
        if isinstance(move, Call):
            return Thought(calls=[WantedCall(tool=move.tool, input=move.input)], usage=self._player.usage)
        if isinstance(move, Fail):
            retry_at = (
                None if move.retry_after is None else datetime.now(UTC) + timedelta(seconds=move.retry_after)
            )
            raise BackendError(f"HTTP {move.status}: {move.message}", status=move.status, retry_at=retry_at)
        if isinstance(move, Hang):
            await anyio.sleep_forever()
        assert not isinstance(move, Hang)
        return Thought(text=move.text, usage=self._player.usage)
