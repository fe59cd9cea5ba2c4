"""A worker's jobs. Rows say what is true, so a job carries only its kind and its id.

No job is ever recovered. One whose worker died is cancelled, and a tick derives a new one from the rows.
"""

import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Literal, cast

import anyio

from treadle_plugins.factory.store.database import Database

if TYPE_CHECKING:
    from treadle_plugins.factory.worker.queues import Queues

Kind = Literal["start", "attempt", "landing", "notices", "sync"]
Handler = Callable[[str], Awaitable[object]]

_QUEUES: dict[Kind, str] = {"landing": "landings", "notices": "notices", "sync": "syncs"}
"""For the kinds of which only one may run at a time. A row gives each attempt to one worker."""


class Jobs:
    """Owns the jobs that run in this process. A SQLite file has one worker, which needs no queue for them."""

    def __init__(self, database: Database, worker: str, on_change: Callable[[], None]) -> None:
        self._database, self._worker, self._on_change = database, worker, on_change
        self._queues: Queues | None = None
        self.running: Counter[Kind] = Counter()
        self.failure: Exception | None = None
        """A job's own error, which must stop the loop."""

    @asynccontextmanager
    async def launched(self, handlers: Mapping[Kind, Handler]) -> AsyncIterator[None]:
        """Serve jobs. Those that still run at the end are cancelled, and waited for."""
        self._handlers = handlers
        if self._database.shared:
            from treadle_plugins.factory.worker.queues import Queues  # DBOS is slow to import.

            names: dict[str, str] = {kind: name for kind, name in _QUEUES.items() if kind in handlers}
            self._queues = Queues(self._database, self._worker, names, self._run_queued)
        async with (
            self._queues.launched() if self._queues else nullcontext(),
            anyio.create_task_group() as self._group,
        ):
            yield
            self._group.cancel_scope.cancel()

    def begin(self, kind: Kind, job: str) -> None:
        """Start the job in this process, without a queue."""
        self.running[kind] += 1
        self._group.start_soon(self._run_unqueued, kind, job)

    async def ask_for(self, kind: Kind) -> None:
        """Have a job of this kind run, unless one already waits or runs."""
        job = f"{kind}-{secrets.token_hex(6)}"
        if self._queues and kind in self._queues.names:
            await self._queues.enqueue(kind, job)
        elif not self.running[kind]:
            self.begin(kind, job)

    async def unfinished(self) -> dict[str, str]:
        """Each job that holds a place in a queue, with its worker."""
        return await self._queues.unfinished() if self._queues else {}

    async def cancel(self, jobs: Collection[str]) -> None:
        """That frees their places."""
        if self._queues:
            await self._queues.cancel(jobs)

    async def _run_unqueued(self, kind: Kind, job: str) -> None:
        with suppress(Exception):  # The loop finds it in `failure`.
            await self._run(kind, job)

    async def _run_queued(self, name: str, job: str) -> None:
        self.running[kind := cast("Kind", name)] += 1
        await self._run(kind, job)

    async def _run(self, kind: Kind, job: str) -> None:
        try:
            await self._handlers[kind](job)
        except Exception as error:
            self.failure = self.failure or error
            raise
        finally:
            self.running -= Counter([kind])
            self._on_change()
