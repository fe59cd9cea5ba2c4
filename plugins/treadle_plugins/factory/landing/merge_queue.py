"""The merge queue: gate the top of a stack, land what passes, and blame a task only when that is certain."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from treadle import Api, TreadleError
from treadle_plugins.factory.landing import checkout, refusals, watch
from treadle_plugins.factory.landing.commits import Committer
from treadle_plugins.factory.landing.gates import SETUP, GateCache, TargetHealth
from treadle_plugins.factory.landing.stack import Layer, Round, Stacker, as_it_lands
from treadle_plugins.factory.landing.watch import Standstill
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.store import holds
from treadle_plugins.factory.store.database import StateError
from treadle_plugins.factory.store.tasks import TaskStore, Transaction, contenders, get, in_state
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.transitions import Refusal
from treadle_plugins.factory.tasks.turns import turn_to_wait_for
from treadle_plugins.gate import GateResult
from treadle_plugins.git import GitError


class _Outdated(Exception):
    """Something that the round counted on has changed, such as a task, the tip or an earlier pass."""


class _Settled(Exception):
    """A landing has failed, and its tasks have been told why."""


@dataclass(kw_only=True)
class MergeQueue:
    api: Api
    options: Options
    store: TaskStore
    repo: Repository
    gates: GateCache
    target: TargetHealth
    worker: str
    _suspects: set[str] = field(default_factory=set)
    """Work that was in a batch that met an error. Each goes alone, so that the cause holds up no other."""
    _no_menders: set[tuple[str, str | None]] = field(default_factory=set)
    """Each red tip, with work that does not make it pass."""
    _refused: set[tuple[str, ...]] = field(default_factory=set)
    """The work of each stack that the remote has refused."""

    def __post_init__(self) -> None:
        self._committer = Committer(self.repo, self.options)

    async def advance(self, job: str) -> Standstill | None:
        """Land some of the ready tasks, send some back, or say why they all wait."""
        tasks, round = await self.store.read(in_state, State.MERGING), Round(self.store)
        self._suspects &= {task.work for task in tasks}
        alone = [[task] for task in tasks if task.work in self._suspects]
        for batch in filter(None, [[task for task in tasks if task.work not in self._suspects], *alone]):
            await self._advance(job, round, batch)
        if round.moved:
            return None
        retry_at = self.target.look_again_at if round.target_is_red else inf
        files = round.watched | watch.branch_files(self.repo)
        return Standstill(files=files, retry_at=retry_at, is_error=round.met_error)

    async def _advance(self, job: str, round: Round, tasks: list[Task]) -> None:
        tip = None
        try:
            tip = await self.repo.tip()
            if any(task.state is State.QUEUED for task in await self.store.read(contenders)):
                round.target_is_red = await self._red(tip, again=False) is not None
            stacker = Stacker(self.repo, round, self.options.review, self._committer)
            if not (stack := await stacker.stack(tip, tasks)):
                return
            if (gate := await self._gate(stack)).result == "pass":
                await self._land(job, round, tip, stack)
            elif red := await self._red(tip, again=False) or await self._bisect(job, round, tip, stack, gate):
                await self._find_mender(job, stacker, tip, tasks, red)
        except _Settled:
            return
        except _Outdated:
            round.moved = True
        except StateError:
            raise
        except (TreadleError, OSError) as error:
            await self._hold(round, tasks, tip, error)

    async def _bisect(
        self, job: str, round: Round, tip: str, stack: list[Layer], failure: GateResult
    ) -> Reason | None:
        """Send back the first layer that fails, and land those beneath it. Gives a red target's reason."""
        good, bad, has_just_passed = 0, len(stack), False
        while bad - good > 1:
            middle = (good + bad) // 2
            is_remembered = await self.gates.is_remembered(stack[middle - 1].commit)
            if (gate := await self._gate(stack[:middle])).result == "pass":
                good, has_just_passed = middle, not is_remembered
            else:
                bad, failure, has_just_passed = middle, gate, False
        # The machine may be at fault. So what lies beneath must pass now, and then the suspect fail again.
        if not good and (red := await self._red(tip, again=True)):
            return red
        if good and not has_just_passed and (await self._gate(stack[:good], again=True)).result != "pass":
            raise _Outdated
        suspect = stack[bad - 1]
        if (gate := await self._gate(stack[:bad])).result == "pass":
            await self.gates.count_flake(suspect.commit, [suspect.task_id], failure.report)
            await self._land(job, round, tip, stack[:bad])
            return None
        if good:
            await self._land(job, round, tip, stack[:good])
        elif await self.repo.tip() != tip:
            raise _Outdated
        if gate.result != "fail" and gate.command != SETUP:
            raise TreadleError(f"The gate of its merge could not run. {gate.report}")
        await round.report(suspect.task_id, h.TurnedDown(suspect.work, Reason("merge-red", gate.report)))
        return None

    async def _red(self, tip: str, *, again: bool) -> Reason | None:
        return None if self.options.allow_red else await self.target.problem(tip, again=again)

    async def _find_mender(
        self, job: str, stacker: Stacker, tip: str, tasks: list[Task], red: Reason
    ) -> None:
        """No task is blamed for a red target, but one that makes it pass may land."""
        stacker.round.target_is_red = True
        self._no_menders = {tried for tried in self._no_menders if tried[0] == tip}
        for task in tasks:
            if (tip, task.work) not in self._no_menders and (stack := await stacker.stack(tip, [task])):
                if (await self._gate(stack)).result == "pass":
                    return await self._land(job, stacker.round, tip, stack)
                self._no_menders.add((tip, task.work))
                await stacker.round.block(task, red)
        return None

    async def _gate(self, stack: Sequence[Layer], *, again: bool = False) -> GateResult:
        ids = [layer.task_id for layer in stack]
        return await self.gates.of(stack[-1].commit, "batch", again=again, taskIds=ids)

    async def _land(self, job: str, round: Round, old: str, stack: Sequence[Layer]) -> None:
        stack = await as_it_lands(self._committer, old, stack)
        new = stack[-1].commit
        await self.store.transact(_begin_landing, round, stack, job, self.worker)
        try:
            await checkout.land(self.repo, old, new)
        except (TreadleError, OSError) as error:
            if not await self._has_landed(new):  # The answer may be all that was lost.
                await self.store.transact(_release, stack, job)
                await self._judge_refusal(round, old, stack, error)
                raise
        ids = [layer.task_id for layer in stack]
        self.api.observe("land", taskIds=ids, target=self.repo.target, old=old, new=new)
        await self.store.transact(_record_landing, stack, job)
        round.moved = True

    async def _judge_refusal(self, round: Round, tip: str, stack: Sequence[Layer], error: Exception) -> None:
        """Raises `_Settled` if the remote has said no, and it is certain to whom."""
        refusal = refusals.refusal_in(error, self.repo.target)
        if refusal is None or await self.repo.tip() != tip:
            return
        # A hook may fail for a moment, so a first refusal is only tried again.
        works = tuple(layer.work for layer in stack)
        is_repeated, self._refused = works in self._refused, {*self._refused, works}
        if not is_repeated:
            return
        if await refusals.hits_everybody(self.repo, tip, refusal):
            await self.store.transact(holds.pause, Reason("pushes-refused", refusal.words, self.repo.target))
            for task in await self.store.read(in_state, State.MERGING):
                await round.block(task, Reason("branch-refused", refusal.words, self.repo.target))
            raise _Settled
        if len(stack) == 1:
            self._refused.remove(works)
            await round.report(
                stack[0].task_id, h.TurnedDown(works[0], Reason("push-refused", refusal.words))
            )
            raise _Settled

    async def _has_landed(self, commit: str) -> bool:
        with suppress(GitError):
            return await self.repo.contains(await self.repo.tip(), commit)
        return False

    async def _hold(self, round: Round, tasks: list[Task], tip: str | None, error: Exception) -> None:
        with suppress(GitError):  # A remote that is away is no task's doing.
            if tip and await self.repo.tip() != tip:  # Nor is a lost race.
                round.moved = True
                return
            if tip:
                self._suspects.update(task.work for task in tasks if task.work)
        round.met_error = True
        for task in tasks:
            await round.block(task, Reason("landing-error", str(error)))


def _begin_landing(tx: Transaction, round: Round, stack: Sequence[Layer], job: str, worker: str) -> None:
    others = round.rivals(contenders(tx.db))
    for layer in stack:
        task = get(tx.db, layer.task_id)
        if turn_to_wait_for(task, layer.paths, others):
            raise _Outdated
        if isinstance(tx.apply(task, h.LandingBegun(layer.work, job, worker)), Refusal):
            raise _Outdated


def _release(tx: Transaction, stack: Sequence[Layer], job: str) -> None:
    for layer in stack:
        tx.apply(get(tx.db, layer.task_id), h.Interrupted(job))


def _record_landing(tx: Transaction, stack: Sequence[Layer], job: str) -> None:
    for layer in stack:
        tx.apply(get(tx.db, layer.task_id), h.Landed(layer.commit))
    _release(tx, stack, job)  # The job still holds a task that a person stopped just too late.
