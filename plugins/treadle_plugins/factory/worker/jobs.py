"""Jobs, on DBOS's queues. Rows say what is true, so a job carries only its kind and its id.

No job is ever recovered. One whose worker died is cancelled, and a tick derives a new one from the rows.
DBOS runs in threads of its own and calls back into the event loop, so it never touches that loop's executor.
"""

import secrets
import threading
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from typing import Literal

import anyio
import sqlalchemy as sa
from anyio.from_thread import BlockingPortal
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from treadle import SetupError
from treadle_plugins.factory.store.database import Database
from treadle_plugins.factory.store.schema import FORMAT

Kind = Literal["start", "attempt", "landing", "notices", "sync"]
Handler = Callable[[str], Awaitable[object]]

_APPLICATION = "treadle"
# By default the version is a hash of the code, and workers of two releases could not share a queue.
_VERSION = f"format-{FORMAT}"
# Whoever enqueues a job also wakes its queue, so polling is only a safety net.
_POLL = 30
_UNFINISHED = ["ENQUEUED", "PENDING"]
_ONE_A_PROCESS = threading.Lock()


class _Halt(BaseException):
    """Not an Exception, so that DBOS writes nothing more about a job of a loop that is stopping."""


class Jobs:
    """Owns this process's DBOS. Landings, notices and syncs each run one at a time, over all workers.

    Starts and attempts need no queue, because no other worker may take them: a row gives each attempt to one.
    """

    def __init__(self, database: Database, worker: str, on_change: Callable[[], None]) -> None:
        self._database, self._worker, self._on_change = database, worker, on_change
        self._queues: dict[Kind, str] = {"landing": "landings", "notices": "notices"}
        self.running: Counter[Kind] = Counter()
        """In this process."""
        self.failure: Exception | None = None
        """A job's own error, which must stop the loop."""

    @asynccontextmanager
    async def launched(self, handlers: Mapping[Kind, Handler]) -> AsyncIterator[None]:
        """Serve jobs. Those that still run at the end are cancelled, and waited for."""
        if not _ONE_A_PROCESS.acquire(blocking=False):
            raise SetupError("a process can run one factory loop at a time, because DBOS is one a process")
        self._handlers, self._client = handlers, _client(self._database)
        if "sync" in handlers:
            self._queues["sync"] = "syncs"
        try:
            async with BlockingPortal() as self._portal, anyio.create_task_group() as self._unqueued:
                await self._database.with_retry(self._launch)
                yield
                self._unqueued.cancel_scope.cancel()
                await self._portal.stop(cancel_remaining=True)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(lambda: DBOS.destroy(destroy_registry=True))
            self._client.destroy()
            _ONE_A_PROCESS.release()

    def begin(self, kind: Kind, job: str) -> None:
        """Here and now, with no queue."""
        self.running[kind] += 1
        self._unqueued.start_soon(self._run_unqueued, kind, job)

    async def ask_for(self, kind: Kind) -> None:
        """Have a job of this kind run, unless one already waits or runs."""
        job = f"{kind}-{secrets.token_hex(6)}"
        if kind not in self._queues:
            self.begin(kind, job)
            return
        options: EnqueueOptions = {
            "queue_name": self._queues[kind],
            "workflow_name": "job",
            "workflow_id": job,
            "app_version": _VERSION,
            "deduplication_id": kind,
            "duplication_policy": "return-existing",
        }
        await self._database.with_retry(lambda: self._client.enqueue(options, kind, job))
        DBOS.wake_queue(self._queues[kind])

    async def unfinished(self) -> dict[str, str]:
        """Each job that has begun and not ended, with its worker."""
        found = await self._database.with_retry(
            lambda: self._client.list_workflows(status="PENDING", load_input=False, load_output=False)
        )
        return {job.workflow_id: job.executor_id or "" for job in found}

    async def cancel(self, jobs: Collection[str]) -> None:
        """That frees their places in the queues."""
        if jobs:
            await self._database.with_retry(lambda: self._client.cancel_workflows([*jobs]))

    def _launch(self) -> None:
        url = _url(self._database)
        DBOS.destroy(destroy_registry=True)  # Whatever a launch that failed has left.
        # DBOS looks for new queues only once a second, so they are made before it starts.
        DBOS.migrate(url)
        for name in self._queues.values():
            self._client.register_queue(name, global_concurrency=1, polling_interval_sec=_POLL)
        DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": url,
                "executor_id": self._worker,
                "application_version": _VERSION,
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_pool_size": 5,
                "use_listen_notify": False,
                "notification_listener_polling_interval_sec": 0.2,  # Stopping waits for it.
                "log_level": "CRITICAL",
            }
        )

        @DBOS.workflow(name="job")
        def job(kind: Kind, job: str) -> None:
            try:
                # In DBOS's own context, the job could enqueue no other.
                Context().run(self._portal.call, self._run_queued, kind, job)
            except Exception:  # The job failed, or the loop is stopping.
                raise _Halt from None

        DBOS.listen_queues([*self._queues.values()])
        DBOS.launch()

    async def _run_unqueued(self, kind: Kind, job: str) -> None:
        with suppress(Exception):  # The loop finds it in `failure`.
            await self._run(kind, job)

    async def _run_queued(self, kind: Kind, job: str) -> None:
        self.running[kind] += 1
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


def delete_finished_jobs(database: Database, *, dry_run: bool) -> int:
    """Gives how many there were."""
    with database.reading() as db:
        if not sa.inspect(db).has_table("workflow_status", schema="dbos" if database.shared else None):
            return 0  # No loop has ever run.
    client = _client(database)
    try:
        found = client.list_workflows(load_input=False, load_output=False)
        finished = [job.workflow_id for job in found if job.status not in _UNFINISHED]
        for at in range(0, 0 if dry_run else len(finished), 500):
            client.delete_workflows(finished[at : at + 500])
    finally:
        client.destroy()
    return len(finished)


def _client(database: Database) -> DBOSClient:
    return DBOSClient(
        system_database_url=_url(database),
        serializer=DBOSPortableJSONSerializer(),
        application_name=_APPLICATION,
        lazy=True,
        retry_connection_errors=False,
    )


def _url(database: Database) -> str:
    return database.url.render_as_string(hide_password=False)
