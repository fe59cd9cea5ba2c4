"""Landing on the target itself."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from treadle import Api, TreadleError
from treadle_plugins.factory.landing import approvals
from treadle_plugins.factory.landing.checkout import Checkout
from treadle_plugins.factory.landing.commits import Committer
from treadle_plugins.factory.landing.protocol import Outdated, Settled
from treadle_plugins.factory.landing.refusals import Refusals
from treadle_plugins.factory.landing.stack import Layer, Round, as_it_lands
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.store.tasks import TaskStore, Transaction, contenders, get
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import Task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.transitions import Refusal
from treadle_plugins.factory.tasks.turns import turn_to_wait_for
from treadle_plugins.git import GitError


@dataclass(kw_only=True)
class OntoTarget:
    api: Api
    store: TaskStore
    repo: Repository
    checkout: Checkout
    committer: Committer
    worker: str
    takes_stacks: bool = True
    _refusals: Refusals = field(default_factory=Refusals)

    async def admits(self, round: Round, task: Task, tip: str) -> bool:
        assert task.work
        needs_approval = task.approved or task.needs_approval(by_option=self.committer.options.review)
        if needs_approval and not await approvals.is_recorded(self.repo, task):
            await round.report(task.id, h.Unapproved(task.work))
            return False
        return True

    async def land(self, job: str, round: Round, tip: str, stack: Sequence[Layer]) -> None:
        stack = await as_it_lands(self.committer, tip, stack)
        new = stack[-1].commit
        await self.store.transact(_begin_landing, round, stack, job, self.worker)
        try:
            await self.checkout.land(tip, new)
        except (TreadleError, OSError) as error:
            if not await self._has_landed(new):  # The answer may be all that was lost.
                await self.store.transact(_release, stack, job)
                refusal = await self._refusals.of_content(
                    self.repo, round, self.repo.target, tip, stack, error
                )
                if refusal is None:
                    raise
                turned_down = h.TurnedDown(stack[0].work, Reason("push-refused", refusal.words))
                await round.report(stack[0].task_id, turned_down)
                raise Settled from None
        ids = [layer.task_id for layer in stack]
        self.api.observe("land", taskIds=ids, target=self.repo.target, old=tip, new=new)
        await self.store.transact(_record_landing, stack, job)
        round.moved = True

    async def _has_landed(self, commit: str) -> bool:
        with suppress(GitError):
            return await self.repo.contains(await self.repo.tip(), commit)
        return False


def _begin_landing(tx: Transaction, round: Round, stack: Sequence[Layer], job: str, worker: str) -> None:
    others = round.rivals(contenders(tx.db))
    for layer in stack:
        task = get(tx.db, layer.task_id)
        if turn_to_wait_for(task, layer.paths, others):
            raise Outdated
        if isinstance(tx.apply(task, h.LandingBegun(layer.work, job, worker)), Refusal):
            raise Outdated


def _release(tx: Transaction, stack: Sequence[Layer], job: str) -> None:
    for layer in stack:
        tx.apply(get(tx.db, layer.task_id), h.Interrupted(job))


def _record_landing(tx: Transaction, stack: Sequence[Layer], job: str) -> None:
    for layer in stack:
        tx.apply(get(tx.db, layer.task_id), h.Landed(layer.commit))
    _release(tx, stack, job)  # The job still holds a task that a person stopped just too late.
