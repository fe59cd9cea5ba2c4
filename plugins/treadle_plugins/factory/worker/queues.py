"""DBOS's queues, through which the workers of a shared database take turns. A job there has only its ids.

DBOS runs in threads of its own and calls back into the event loop, so it never touches that loop's executor.
"""

import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from contextvars import Context

import anyio
import sqlalchemy as sa
from anyio.from_thread import BlockingPortal
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from treadle import SetupError
from treadle_plugins.factory.store.database import Database
from treadle_plugins.factory.store.schema import FORMAT

_APPLICATION = "treadle"
# By default the version is a hash of the code, and workers of two releases could not share a queue.
_VERSION = f"format-{FORMAT}"
# Whoever enqueues a job also wakes its queue, so polling is only a safety net.
_POLL = 30
_UNFINISHED = ["ENQUEUED", "PENDING"]
_SILENCE = logging.NullHandler()
_ONE_A_PROCESS = threading.Lock()


class _Halt(BaseException):
    """Not an Exception, so that DBOS writes nothing more about a job of a loop that is stopping."""


class Queues:
    """Owns this process's DBOS. Each queue runs one job at a time, over all workers."""

    def __init__(
        self,
        database: Database,
        worker: str,
        names: Mapping[str, str],
        run: Callable[[str, str], Awaitable[None]],
    ) -> None:
        """`names` has the queue for each kind of job, and `run` is given a job's kind and its id."""
        self.names = names
        self._database, self._worker, self._run = database, worker, run

    @asynccontextmanager
    async def launched(self) -> AsyncIterator[None]:
        """Serve jobs. Those that still run at the end are cancelled, and waited for."""
        if not _ONE_A_PROCESS.acquire(blocking=False):
            raise SetupError(
                "a process can run one factory loop at a time on PostgreSQL, because it has one DBOS"
            )
        self._client = _client(self._database)
        try:
            async with BlockingPortal() as self._portal:
                await self._database.with_retry(self._launch)
                yield
                await self._portal.stop(cancel_remaining=True)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(lambda: DBOS.destroy(destroy_registry=True))
            self._client.destroy()
            _ONE_A_PROCESS.release()

    async def enqueue(self, kind: str, job: str) -> None:
        """Unless one of its kind already waits or runs."""
        options: EnqueueOptions = {
            "queue_name": self.names[kind],
            "workflow_name": "job",
            "workflow_id": job,
            "app_version": _VERSION,
            "deduplication_id": kind,
            "duplication_policy": "return-existing",
        }
        await self._database.with_retry(lambda: self._client.enqueue(options, kind, job))
        DBOS.wake_queue(self.names[kind])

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
        # With no handler DBOS keeps this moment's stderr, and fails a later launch if that is closed.
        logging.getLogger("dbos").addHandler(_SILENCE)
        # DBOS looks for new queues only once a second, so they are made before it starts.
        DBOS.migrate(url)
        for name in self.names.values():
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
        def job(kind: str, job: str) -> None:
            try:
                # In DBOS's own context, the job could enqueue no other.
                Context().run(self._portal.call, self._run, kind, job)
            except Exception:  # The job failed, or the loop is stopping.
                raise _Halt from None

        DBOS.listen_queues([*self.names.values()])
        DBOS.launch()


def delete_finished_jobs(database: Database, *, dry_run: bool) -> int:
    """Gives how many there were."""
    with database.reading() as db:
        if not sa.inspect(db).has_table("workflow_status", schema="dbos" if database.shared else None):
            return 0  # No loop has ever used a queue.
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
