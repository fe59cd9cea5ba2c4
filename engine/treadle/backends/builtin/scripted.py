"""A script in the place of the loop's model."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

import anyio

from treadle._events.events import Script
from treadle._events.results import ToolResult
from treadle.backends.builtin.asking import RequestFailed, ask, broken_answer, refusal
from treadle.backends.builtin.model_client import Thought, WantedCall
from treadle.backends.protocol import Host
from treadle.backends.scripted.script import Call, Cut, Fail, Player, Refuse, Say, is_transient


class ScriptedClient:
    """Plays the script whatever model a hook names, so nothing is billed. It has no history to compact."""

    def __init__(self, host: Host, script: Script) -> None:
        self._host, self._player = host, Player(script, host.home)
        self._name = f"script:{getattr(script, '__name__', type(script).__name__)}"
        self._unread: list[str] = []

    def connect(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    async def think(self, results: Sequence[ToolResult], messages: Sequence[str]) -> Thought:
        self._unread += [*(result.message for result in results), *messages]
        text = "\n\n".join(self._unread)
        return await ask(self._host, self._name, lambda model: self._play(model, text))

    async def _play(self, model: str, text: str) -> Thought:
        self._unread.clear()
        move, usage = self._player.play(text), self._player.usage
        match move:
            case Call():
                return Thought(model=model, calls=[WantedCall(tool=move.tool, input=move.input)], usage=usage)
            case Refuse():
                self._host.spend(usage)
                raise refusal(move.text)
            case Say():
                return Thought(model=model, text=move.text, usage=usage)
            case Cut():
                raise broken_answer()
            case Fail():
                said = f"HTTP {move.status}: {move.message}" + (f" ({move.code})" if move.code else "")
                raise RequestFailed(
                    said, status=move.status, retry_after=move.retry_after, transient=is_transient(move)
                )
        await anyio.sleep_forever()
        raise AssertionError("Only a cancellation ends a Hang.")
