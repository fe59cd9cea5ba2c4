"""Durable jobs on DBOS. A job is a row of async steps, each given the job's id and the last step's result.

DBOS records each result, and after a crash a live worker goes on from the first step that has none. It runs
in threads of its own and calls back into the event loop, so that it never touches that loop's executor.
"""

import threading
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.from_thread import BlockingPortal
from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID

from treadle import SetupError
from treadle_plugins.factory.store.database import FORMAT, Database

Step = Callable[[str, Any], Awaitable[Any]]
_ONE_A_PROCESS = threading.Lock()


class _Halt(BaseException):
    """Not an Exception, so that DBOS leaves the job pending for the next run."""


class Workflows:
    def __init__(self, database: Database, worker: str) -> None:
        self._database, self._worker = database, worker
        self.running: Counter[str] = Counter()
        """The jobs that run in this process."""
        self.failure: Exception | None = None
        """A step's own error, which must stop the loop."""
        self._ends: dict[str, anyio.Event] = {}

    @asynccontextmanager
    async def launched(self, kinds: Mapping[str, Sequence[Step]], ended: Step) -> AsyncIterator[None]:
        """Serve jobs of these kinds. `ended` is called for each that stops running here."""
        if not _ONE_A_PROCESS.acquire(blocking=False):
            raise SetupError("a process can run one factory loop at a time, because DBOS is one a process")
        self._kinds, self._ended = kinds, ended
        try:
            async with BlockingPortal() as self._portal:
                await self._database.patiently(self._launch)
                yield
                await self._portal.stop(cancel_remaining=True)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(lambda: DBOS.destroy(destroy_registry=True))
            _ONE_A_PROCESS.release()

    async def start(self, kind: str, job: str, data: object = None) -> None:
        """Start a job, unless one with this id has ever been started."""

        def start() -> None:
            with SetWorkflowID(job):
                DBOS.start_workflow(self._workflow, kind, job, data)

        await self._database.patiently(start)

    async def run(self, kind: str, job: str, data: object) -> None:
        """Start a new job, and wait until it has stopped running here."""
        self._ends[job] = ended = anyio.Event()
        await self.start(kind, job, data)
        await ended.wait()

    async def unfinished(self) -> dict[str, str | None]:
        """Each job that is not done, and the worker that has it, if one has."""
        found = await self._database.patiently(
            lambda: DBOS.list_workflows(status=["PENDING", "ENQUEUED"], load_input=False, load_output=False)
        )
        return {job.workflow_id: job.executor_id if job.status == "PENDING" else None for job in found}

    async def take_over(self, worker: str) -> None:
        """Hand a worker's jobs to the living, and give them a moment to begin, ahead of any new task."""

        def recover() -> None:
            for job in DBOS.recover_workflows([worker]):
                if queue := job.get_status().queue_name:
                    DBOS.wake_queue(queue)

        await self._database.patiently(recover)
        with anyio.move_on_after(3):
            while None in (await self.unfinished()).values():
                await anyio.sleep(0.05)

    def _launch(self) -> None:
        DBOS.destroy(destroy_registry=True)  # whatever a launch that failed has left
        DBOS(
            config={
                "name": "treadle",
                "system_database_url": self._database.url.render_as_string(hide_password=False),
                "executor_id": self._worker,
                # By default it is a hash of the code, and an upgrade would strand the pending jobs.
                "application_version": f"format-{FORMAT}",
                "serializer": DBOSPortableJSONSerializer(),
                "sys_db_pool_size": 5,
                "use_listen_notify": False,
                "notification_listener_polling_interval_sec": 0.2,  # stopping waits for it
                "log_level": "CRITICAL",
            }
        )

        @DBOS.workflow(name="job", max_recovery_attempts=None)
        def job(kind: str, job: str, data: object) -> None:
            self._call(self._enter, job, None)
            try:
                for step in self._kinds[kind]:
                    if (data := DBOS.run_step({"name": step.__name__}, self._call, step, job, data)) is None:
                        break
            finally:
                with suppress(_Halt):
                    self._call(self._leave, job, None)

        self._workflow = job
        DBOS.launch()

    def _call(self, step: Step, job: str, data: object) -> object:
        async def guarded() -> object:
            try:
                return await step(job, data)
            except Exception as error:
                self.failure = self.failure or error
                raise

        try:
            return self._portal.call(guarded)
        except Exception:  # the step failed, or the loop is stopping
            raise _Halt from None

    async def _enter(self, job: str, _: object) -> None:
        self.running[job] += 1

    async def _leave(self, job: str, _: object) -> None:
        # A job that was taken over from this worker may run here twice at once.
        if self.running[job] == 1:
            await self._ended(job, None)
        self.running -= Counter([job])
        if ended := self._ends.pop(job, None):
            ended.set()
