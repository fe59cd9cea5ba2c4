"""A worker: it starts attempts, advances the merge queue, and watches over both and over other workers."""

import fcntl
import socket
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from treadle import Api, Completed, ProcessRun, SetupError, TreadleError
from treadle_plugins.factory.events import TaskEnd
from treadle_plugins.factory.landing.gates import Verdicts
from treadle_plugins.factory.landing.merge_queue import MergeQueue
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.import_isolation import HINT, ImportIsolation
from treadle_plugins.factory.slots.pool import Slots, slots_root
from treadle_plugins.factory.store.ledger import Ledger, Survey
from treadle_plugins.factory.worker.attempt import INTERRUPTED, Attempt, Attempts
from treadle_plugins.factory.worker.jobs import Workflows

TICK = 0.15
MAX_DELAY = 10


@dataclass
class _Duty:
    """Runs once at a time, and ever more rarely while it gets nowhere."""

    busy: bool = False
    _subject: object = None
    _result: str = ""
    _repeats: int = 0
    _due: float = 0

    def begin(self, subject: object) -> bool:
        if self.busy or (subject == self._subject and time.monotonic() < self._due):
            return False
        if subject != self._subject:
            self._subject, self._result = subject, ""
        self.busy = True
        return True

    def end(self, result: str) -> None:
        """It got nowhere if `result` is not empty, and the same as last time on this subject."""
        self._repeats = self._repeats + 1 if result and result == self._result else 0
        self.busy, self._result = False, result
        self._due = time.monotonic() + min(TICK * (2 ** min(self._repeats, 10) - 1), MAX_DELAY)

    def stuck(self, subject: object) -> bool:
        return subject == self._subject and self._repeats >= 3


class Loop:
    def __init__(self, api: Api, options: Options, ledger: Ledger, repo: Repository) -> None:
        self._api, self._options, self._ledger, self._repo = api, options, ledger, repo
        self.root = slots_root(api, options)
        self.slots = Slots(
            api,
            options,
            repo,
            self.root,
            lambda owner, commit: ledger.record_work(owner.task_id, owner.job, owner.ref, owner.base, commit),
        )
        self.own_code = ImportIsolation(api, repo)
        self.winding_down = False
        self._verdicts = Verdicts(api, repo, self.slots, ledger)
        self._workflows = Workflows(ledger.database, ledger.worker)
        shared: dict[str, Any] = {"api": api, "options": options, "ledger": ledger, "repo": repo}
        self.attempts = Attempts(**shared, slots=self.slots, verdicts=self._verdicts, own_code=self.own_code)
        self._queue = MergeQueue(**shared, verdicts=self._verdicts, workflows=self._workflows)
        self._starts, self._merges = _Duty(), _Duty()
        self._trouble = ""

    async def run(self, *, until_idle: bool) -> None:
        await self._check_plugins()
        with _locked(self._api.session.state_dir):
            await self._ledger.aim(self._repo.target)
            where = " of the remote" if self._repo.remote else ""
            self._api.session.tell(f"Tasks land on the branch {self._repo.target}{where}.")
            await self._ledger.join(f"{socket.gethostname()}:{self._api.session.state_dir}")
            try:
                async with anyio.create_task_group() as group:
                    group.start_soon(self._every_beat, self._ledger.beat)
                    await self.slots.salvage()
                    await self._check_target()
                    await self._serve(until_idle)
                    group.cancel_scope.cancel()
            finally:
                with anyio.CancelScope(shield=True), suppress(TreadleError):
                    await self._ledger.leave()

    async def _check_plugins(self) -> None:
        for name in ("slot-guard", "gate"):
            if name not in self._api.session.plugins:
                raise SetupError(f"the factory's loop needs the plugin {name}")

        async def inspect(e: ProcessRun) -> Completed:
            if e.sandbox and e.sandbox.kind == "none" and e.sandbox.note:
                raise SetupError(
                    f'{e.sandbox.note} To run the factory all the same, set sandbox = "none" under '
                    "[plugins.slot-guard]."
                )
            return Completed()

        await self._api.emit(ProcessRun(argv=["true"], cwd=self.root, slot=self.root), inspect)

    async def _check_target(self) -> None:
        if red := await self._verdicts.red(await self._repo.tip(), again=True):
            if not self._options.allow_red:
                raise SetupError(f"{red}\n{HINT} If the tasks are meant to mend it, set allow_red = true.")
            self._api.session.tell(f"The target {self._repo.target} fails its gate. Going on, by allow_red.")

    async def _serve(self, until_idle: bool) -> None:
        attempts, queue = self.attempts, self._queue
        kinds = {
            "attempt": (attempts.work, attempts.review, attempts.settle),
            "landing": (queue.move, queue.record),
            "ending": (self._announce,),
        }
        try:
            async with self._workflows.launched(kinds, attempts.tidy), anyio.create_task_group() as group:
                await self._take_over()
                group.start_soon(self._every_beat, self._take_over)
                await self._steer(group, until_idle)
                group.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                async with anyio.create_task_group() as group:
                    for job in attempts.running:
                        group.start_soon(attempts.tidy, job)

    async def _every_beat(self, duty: Callable[[], Awaitable[object]]) -> None:
        while True:
            await anyio.sleep(self._options.takeover / 5)
            await duty()

    async def _steer(self, group: TaskGroup, until_idle: bool) -> None:
        """Look at the queue again and again, and start whatever it calls for."""
        recorded = ""
        while not self._workflows.failure:
            ours = set(self.attempts.running)
            survey = await self._ledger.survey()
            for job in ours - {task.job for task in survey.busy if task.state == "working"}:
                self.attempts.recall(job)
            for ending in survey.endings:
                await self._workflows.start("ending", f"end-{ending['key']}", ending)
                await self._ledger.forget_ending(ending["key"])
            hold = survey.paused or survey.held or self._trouble
            if hold and hold != recorded:
                self._api.observe("hold", reason=hold)
            recorded = hold
            if (until_idle or self.winding_down) and await self._done(survey):
                return
            may_start = survey.ready and not (survey.paused or survey.held) and self._has_room()
            if may_start and self._starts.begin(_works(survey)):
                group.start_soon(self._start_attempts)
            if survey.merging and self._merges.begin(_works(survey)):
                group.start_soon(self._merge)
            await anyio.sleep(TICK)
        raise self._workflows.failure

    async def _done(self, survey: Survey) -> bool:
        if not self._still(survey):
            return False
        jobs = await self._workflows.unfinished()
        if self._ledger.worker in jobs.values() or (jobs and not self.winding_down):
            return False
        return self._still(await self._ledger.survey())  # the last job may have filed a task

    def _still(self, survey: Survey) -> bool:
        if self.attempts.running or self._starts.busy or self._merges.busy or survey.endings:
            return False
        if survey.merging and not self._merges.stuck(_works(survey)):
            return False
        blocked = survey.paused or self._starts.stuck(_works(survey))
        return self.winding_down or not (survey.busy or (survey.ready and not blocked))

    async def _start_attempts(self) -> None:
        await self._look_at_target()
        while not self._trouble and self._has_room() and (task := await self._ledger.claim()):
            assert task.job
            self.attempts.running[task.job] = Attempt(task)
            await self._workflows.start("attempt", task.job)
        self._starts.end(self._trouble)

    def _has_room(self) -> bool:
        return not self.winding_down and len(self.attempts.running) < self._options.slots

    async def _look_at_target(self) -> None:
        """An attempt on a target that a person has broken would fail, and take the blame."""
        try:
            tip = await self._repo.tip()
            trouble = "" if self._options.allow_red else await self._verdicts.red(tip)
        except (TreadleError, OSError) as error:
            trouble = f"Nothing can start for now: {error}"
        if trouble != self._trouble:
            self._trouble = trouble
            await self._ledger.complain(trouble)

    async def _merge(self) -> None:
        tip = ""
        if await self._ledger.lead_merges(True):
            tip = await self._queue.advance((await self._ledger.survey()).merging) or "unknown"
            await self._ledger.lead_merges(False)
        self._merges.end(tip)

    async def _take_over(self) -> None:
        # Read in this order, so that a job or a worker that begins meanwhile is not taken for lost.
        busy = (await self._ledger.survey()).busy
        jobs = await self._workflows.unfinished()
        living = await self._ledger.beat()
        for worker in set(filter(None, jobs.values())) - living:
            self._api.observe("takeover", worker=worker)
            await self._workflows.take_over(worker)
        for task in busy:  # claimed, and then the worker died or the database's answer was lost
            started = task.job in jobs or task.job in self.attempts.running
            if task.job and not started and task.worker not in living - {self._ledger.worker}:
                await self._ledger.settle(task.job, INTERRUPTED)

    async def _announce(self, job: str, ending: dict[str, Any]) -> None:
        await self._api.emit(
            TaskEnd(**{name: ending[name] for name in ("task_id", "state", "reason", "commit")})
        )


def _works(survey: Survey) -> list[str | None]:
    return [task.work for task in survey.merging]


@contextmanager
def _locked(state_dir: Path) -> Iterator[None]:
    with (state_dir / "factory.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"another `treadle factory` is already running on {state_dir}. Give that one more slots, or "
                "run this one in a clone of its own, with a shared `database` and `remote`."
            ) from None
        yield
