"""A git command that stays for a while and answers many requests, each for a tenth of a process's cost."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from treadle import Child
from treadle_plugins.git import TIMEOUT, Git, GitError, failure_of

LIFE = 10
"""Seconds after which a process is ended. It reads its config once, and holds packs that `git gc` deletes."""
LONGEST_ANSWER = 100
"""Bytes in the answer to a request that writes an object or a ref."""
_PARTING = 1
_HUNG_UP = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead)


@dataclass(frozen=True)
class _Process:
    child: Child
    output: BufferedByteReceiveStream
    held: AsyncExitStack


class Batch:
    """Owns at most one process of a command that reads requests on its stdin."""

    def __init__(self, git: Git, *args: str) -> None:
        self._git, self._args = git, args
        self._turn = anyio.Lock(fast_acquire=True)
        self._process: _Process | None = None

    @asynccontextmanager
    async def answer_to(self, request: str) -> AsyncIterator[BufferedByteReceiveStream]:
        """The caller reads all of the answer, and no more. Raises `GitError` if git ends instead."""
        async with self._turn:
            if self._process and self._process.child.returncode is not None:
                await self._end(self._process)
            process = self._process or await self._start()
            try:
                with anyio.fail_after(TIMEOUT):
                    try:
                        await process.child.stdin.send(request.encode(errors="surrogateescape"))
                        yield process.output
                    except _HUNG_UP:
                        raise await failure_of(process.child, self._args[0]) from None
            except BaseException as error:
                await self._end(process)  # What is left of this answer must not be taken for the next.
                if isinstance(error, TimeoutError):
                    raise GitError(f"git {self._args[0]} timed out") from None
                raise

    async def _start(self) -> _Process:
        held = AsyncExitStack()
        child = await held.enter_async_context(self._git.start(*self._args))
        self._process = process = _Process(child, BufferedByteReceiveStream(child.stdout), held)
        self._git.api.session.start_task(self._end_when_old, process)
        return process

    async def _end_when_old(self, process: _Process) -> None:
        try:
            await anyio.sleep(LIFE)
        finally:
            with anyio.CancelScope(shield=True):
                async with self._turn:
                    await self._end(process)

    async def _end(self, process: _Process) -> None:
        if self._process is process:
            self._process = None
            # No signal reaches a git that is detached, but each ends with its input.
            process.child.stdin.close()
            with anyio.move_on_after(_PARTING, shield=True):
                await process.child.wait()
            await process.held.aclose()
