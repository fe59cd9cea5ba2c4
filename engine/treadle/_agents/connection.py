"""The connection to a backend.

It lives in a task of its own. Its task groups then outlast a turn, and their crashes
cannot cancel a hook.
"""

import asyncio

import anyio

from treadle._errors import unwrap
from treadle._tasks import Tasks
from treadle.backends.protocol import BackendError, Conversation

_GRACE = 10.0


class BackendConnection:
    def __init__(self, conversation: Conversation, tasks: Tasks) -> None:
        self._whole, self._talking = anyio.CancelScope(), anyio.CancelScope()
        self._connected = False
        self._texts: asyncio.Queue[str] = asyncio.Queue()
        self._answers: asyncio.Queue[str | BaseException] = asyncio.Queue()
        self._task = tasks.start(self._hold(conversation))

    @property
    def alive(self) -> bool:
        return not (self._task.done() or self._talking.cancel_called)

    async def connected(self) -> None:
        await self._answer()

    async def reply(self, text: str) -> str:
        self._texts.put_nowait(text)
        return await self._answer()

    def cut(self) -> None:
        self._talking.cancel()
        grace = _GRACE if self._connected else 0
        self._whole.deadline = min(self._whole.deadline, anyio.current_time() + grace)

    async def close(self) -> None:
        self.cut()
        await asyncio.wait([self._task])

    async def _answer(self) -> str:
        if isinstance(answer := await self._answers.get(), BaseException):
            raise answer
        return answer

    async def _hold(self, conversation: Conversation) -> None:
        try:
            with self._whole:
                async with conversation.connect():
                    self._connected = True
                    self._answers.put_nowait("")
                    with self._talking:
                        await self._talk(conversation)
        except Exception as error:
            self._answers.put_nowait(unwrap(error))
        finally:
            self._answers.put_nowait(BackendError("the connection to the backend has ended"))

    async def _talk(self, conversation: Conversation) -> None:
        try:
            while True:
                self._answers.put_nowait(await conversation.reply(await self._texts.get()))
        except Exception as error:
            self._answers.put_nowait(unwrap(error))
