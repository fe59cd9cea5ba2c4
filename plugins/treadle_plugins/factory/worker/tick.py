"""The loop: a tick looks at the rows and asks for the jobs that they call for, and then all is still."""

import secrets
from dataclasses import dataclass
from functools import partial
from math import inf

import anyio

from treadle import Api, TreadleError
from treadle_plugins.factory.events import FactoryReady
from treadle_plugins.factory.landing import watch
from treadle_plugins.factory.landing.checkout import Checkout
from treadle_plugins.factory.landing.commits import Committer
from treadle_plugins.factory.landing.gates import GateCache, TargetHealth
from treadle_plugins.factory.landing.merge_queue import MergeQueue
from treadle_plugins.factory.landing.onto_branch import OntoBranch
from treadle_plugins.factory.landing.onto_target import OntoTarget
from treadle_plugins.factory.landing.watch import Standstill
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.import_isolation import ImportIsolation
from treadle_plugins.factory.slots.root import slots_root
from treadle_plugins.factory.store import history, holds, picking, views
from treadle_plugins.factory.store.database import StateError
from treadle_plugins.factory.store.tasks import TaskStore, Transaction, held_by_jobs
from treadle_plugins.factory.store.views import Survey
from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.transitions import AWAITED_RETRIES
from treadle_plugins.factory.tasks.wording import sentence
from treadle_plugins.factory.worker.attempts import Attempts
from treadle_plugins.factory.worker.check import Checker
from treadle_plugins.factory.worker.costs import Costs
from treadle_plugins.factory.worker.duty import Duty, subject_of
from treadle_plugins.factory.worker.jobs import Handler, Jobs, Kind
from treadle_plugins.factory.worker.landings import Landings
from treadle_plugins.factory.worker.notices import IdleNotice, Notices
from treadle_plugins.factory.worker.recovery import slots_of
from treadle_plugins.factory.worker.stopping import Stopping
from treadle_plugins.factory.worker.syncs import Syncs
from treadle_plugins.factory.worker.work import Workshop

QUICK_POLL, SLOW_POLL = 0.1, 1.0
"""Real seconds between looks for what other processes have changed. The wait grows while nothing does."""
BURST = 0.005
"""Real seconds in which more changes may follow one, as a job's end does its report. They share a tick."""


@dataclass(frozen=True)
class Outlook:
    """What a tick has found."""

    revision: int
    is_idle: bool
    """Whether nothing can move until a person acts, or a late retry comes."""
    next_due: float
    """By the engine's clock."""
    awaits_job: bool
    """Whether a job that it asked for has yet to begin here."""
    is_dry: bool


class Loop:
    """Owns one worker's parts, and decides which jobs they run."""

    def __init__(
        self, api: Api, options: Options, store: TaskStore, repo: Repository, *, by_pull_request: bool
    ) -> None:
        self.api, self.options, self.store, self.repo = api, options, store, repo
        self.worker = f"w{secrets.token_hex(4)}"
        self.is_winding_down = False
        self.is_idle = False
        """Whether the last tick found nothing to do, and nothing has happened since."""
        store.mask = repo.secrets.mask
        self.root = slots_root(api, options)
        self.slots = slots = slots_of(api, options, repo, store)
        self.isolation = ImportIsolation(api, repo)
        self.costs = Costs(api, store, options.max_cost)
        self.stopping = Stopping(store=store, repo=repo, slots=slots)
        self.jobs = Jobs(store.database, self.worker, self.wake)
        self.gates = gates = GateCache(api, repo, slots, store)
        self.target = TargetHealth(options, repo, gates, store)
        self.attempts = Attempts(
            api=api,
            options=options,
            store=store,
            slots=slots,
            workshop=Workshop(
                api=api,
                options=options,
                store=store,
                repo=repo,
                slots=slots,
                gates=gates,
                target=self.target,
                isolation=self.isolation,
            ),
            checker=Checker(api=api, repo=repo, slots=slots, by_pull_request=by_pull_request),
        )
        committer, checkout = Committer(repo, options), Checkout(repo)
        destination = OntoBranch if by_pull_request else partial(OntoTarget, checkout=checkout)
        merge_queue = MergeQueue(
            store=store,
            repo=repo,
            checkout=checkout,
            gates=gates,
            target=self.target,
            committer=committer,
            destination=destination(api=api, store=store, repo=repo, committer=committer, worker=self.worker),
        )
        self.syncs = Syncs(api, store, repo.target) if by_pull_request else None
        self._notices = Notices(api, store, options.backoff)
        self._backend = api.agent.backend().name
        self._starts = Duty(store.now)
        self.landings = Landings(merge_queue, self._survey, by_pull_request=by_pull_request)
        self._subject: object = None
        """Of the last tick."""
        self._woken = anyio.Event()
        self._trouble: Reason | None = None
        self._recorded_holds: set[str] = set()

    @property
    def handlers(self) -> dict[Kind, Handler]:
        return {
            "start": self._start_attempts,
            "attempt": self.attempts.run,
            "landing": self.landings.run,
            "notices": self._notices.deliver,
            **({"sync": self.syncs.run} if self.syncs else {}),
        }

    def wake(self) -> None:
        self.is_idle = False
        self._woken.set()

    async def keep_ticking(self, *, until_idle: bool) -> None:
        await self.api.emit(FactoryReady(backoff=self.options.backoff))
        try:
            async with anyio.create_task_group() as group:
                await self._keep_ticking(IdleNotice(self.api, group, self.wake, until_idle), until_idle)
                group.cancel_scope.cancel()
        finally:
            self.store.has_listeners = True

    async def _keep_ticking(self, idle: IdleNotice, until_idle: bool) -> None:
        patience = 0.01
        if self.syncs:
            self.syncs.polls_once = until_idle
        while not self.jobs.failure:
            self._woken = anyio.Event()
            outlook = await self.tick()
            self.is_idle = outlook.is_idle and not self._woken.is_set()
            if self.is_idle and self.is_winding_down:
                return
            if self.is_idle and idle.announce(outlook.revision, is_dry=outlook.is_dry) and until_idle:
                return
            # Neither a job's end nor a place that another worker frees wakes a queue of DBOS.
            patience = min(patience * 2, 1) if outlook.awaits_job else 0.01
            with anyio.move_on_after(patience if outlook.awaits_job else inf):
                await self._sleep(outlook)
        raise self.jobs.failure

    async def tick(self) -> Outlook:
        was_still = not self.jobs.running
        survey, now = await self._survey(), self.store.now()
        self.attempts.follow(survey.busy)
        self._record_holds(survey)
        self.store.has_listeners = self._notices.has_listeners or self.store.database.shared
        self._subject = subject_of(survey)
        ours = self._attempts_among(survey.busy)
        for job in self.attempts.admit(survey.busy):
            self.jobs.begin("attempt", job)
        has_room = len(ours) < self.options.slots and not self.is_winding_down

        wanted: list[Kind] = []
        if has_room and any(task.not_before <= now for task in survey.awaiting_checks):
            await self.store.transact(self._claim_check)
        elif has_room and survey.startable and self._starts.is_wanted(self._subject):
            wanted.append("start")
        if self.is_winding_down:
            self.landings.wind_down(survey, ours)
        has_to_land = self.landings.is_wanted(survey)
        if has_to_land and self.landings.duty.rests_until <= now:
            wanted.append("landing")
        if survey.notices_due is not None and not self._notices.has_listeners:
            await self.store.write(history.mark_all_heard)
        elif survey.notices_due is not None and survey.notices_due <= now:
            wanted.append("notices")
        if self.syncs and self.syncs.is_wanted(survey.revision):
            wanted.append("sync")
        asked = [kind for kind in wanted if not self.jobs.running[kind]]
        for kind in asked:
            await self.jobs.ask_for(kind)
        if not survey.startable:
            self._starts.forget()
        if not survey.merging:
            self.landings.duty.forget()

        times = [self._starts.retry_at, self.landings.duty.retry_at, survey.notices_due or inf]
        times += [self.landings.duty.rests_until, self.syncs.poll_at if self.syncs else inf]
        times += [hold.until for hold in survey.holds] + [task.not_before for task in survey.awaiting_checks]
        is_busy = wanted or has_to_land or ours or self.jobs.running
        return Outlook(
            revision=survey.revision,
            is_idle=was_still and not (is_busy or self._expects_more(survey)),
            next_due=min((time for time in times if time > now), default=inf),
            awaits_job=any(not self.jobs.running[kind] for kind in asked),
            is_dry=not survey.ready,
        )

    def _expects_more(self, survey: Survey) -> bool:
        """Whether something is yet to happen by itself, soon enough to wait for it."""
        if self.is_winding_down:
            return False
        return bool(
            survey.busy
            or (survey.ready and not survey.startable and not survey.paused)
            or any(task.undecided <= AWAITED_RETRIES for task in survey.awaiting_checks)
            or (survey.has_young_notices and self._notices.has_listeners)
        )

    async def _sleep(self, outlook: Outlook) -> None:
        """Until a change in this process, the time of a retry, or a change that another process makes."""

        async def wake_when_due() -> None:
            await self.api.clock.sleep(outlook.next_due - self.store.now())
            self.wake()

        async with anyio.create_task_group() as group:
            if outlook.next_due < inf:
                group.start_soon(wake_when_due)
            await self._watch_for_changes(outlook.revision)
            group.cancel_scope.cancel()
        await anyio.sleep(BURST)

    async def _watch_for_changes(self, revision: int) -> None:
        wait = QUICK_POLL
        while True:
            with anyio.move_on_after(wait):
                return await self._woken.wait()
            wait = min(wait * 1.1, SLOW_POLL)
            has_changed = await self.store.glance(views.revision) != revision
            if has_changed or self._starts.files_changed() or self.landings.duty.files_changed():
                self.wake()

    async def _survey(self) -> Survey:
        return await self.store.glance(views.survey, self.store.now(), self._backend)

    def _record_holds(self, survey: Survey) -> None:
        reasons = (survey.paused, *(hold.reason for hold in survey.holds), self._trouble)
        in_force = [sentence(reason) for reason in reasons if reason]
        for text in in_force:
            if text not in self._recorded_holds:
                self.api.observe("hold", reason=text)
        self._recorded_holds = set(in_force)

    def _attempts_among(self, busy: list[Task]) -> list[Task]:
        return [task for task in busy if task.worker == self.worker and task.state is not State.MERGING]

    async def _start_attempts(self, job: str) -> None:
        await self._starts.run(self._subject, self._start_if_green)

    async def _start_if_green(self) -> Standstill | None:
        """An attempt on a target that a person has broken would fail, and take the blame."""
        standstill = None
        try:
            tip = await self.repo.tip()
            if trouble := await self.target.obstacle(tip):
                standstill = Standstill(
                    files=watch.branch_files(self.repo), retry_at=self.target.look_again_at
                )
        except StateError:
            raise
        except (TreadleError, OSError) as error:
            trouble, standstill = Reason("target-error", str(error)), Standstill(is_error=True)
        if trouble != self._trouble:
            await self.store.transact(holds.set_worker_trouble, self.worker, trouble)
            self._trouble = trouble
        if not (trouble or self.is_winding_down):
            await self.store.transact(self._claim_attempts)
        return standstill

    def _claim_attempts(self, tx: Transaction) -> None:
        """The next tick finds them in the rows, and begins them."""
        for _ in range(self._room(tx)):
            if not self._expect(picking.claim_attempt(tx, self.worker, self._backend)):
                return

    def _claim_check(self, tx: Transaction) -> None:
        if self._room(tx) > 0:
            self._expect(picking.claim_check(tx, self.worker))

    def _expect(self, claimed: Task | None) -> bool:
        if claimed and claimed.job:
            self.attempts.claimed.add(claimed.job)
        return claimed is not None

    def _room(self, tx: Transaction) -> int:
        return self.options.slots - len(self._attempts_among(held_by_jobs(tx.db)))
