"""The merge queue: gate the top of a stack, land what passes, and blame a task only when that is certain."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf

from treadle import TreadleError
from treadle_plugins.factory.landing import watch
from treadle_plugins.factory.landing.checkout import Checkout
from treadle_plugins.factory.landing.commits import Committer
from treadle_plugins.factory.landing.gates import SETUP, GateCache, TargetHealth
from treadle_plugins.factory.landing.protocol import Destination, Outdated, Settled
from treadle_plugins.factory.landing.stack import Layer, Round, Stacker
from treadle_plugins.factory.landing.watch import Standstill
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.store.database import StateError
from treadle_plugins.factory.store.tasks import TaskStore, contenders, in_state
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.gate import GateResult
from treadle_plugins.git import GitError


@dataclass(kw_only=True)
class MergeQueue:
    store: TaskStore
    repo: Repository
    checkout: Checkout
    gates: GateCache
    target: TargetHealth
    committer: Committer
    destination: Destination
    _suspects: set[str] = field(default_factory=set)
    """Work that was in a batch that met an error. Each goes alone, so that the cause holds up no other."""
    _no_menders: set[tuple[str, str | None]] = field(default_factory=set)
    """Each red tip, with work that does not make it pass."""

    async def advance(self, job: str) -> Standstill | None:
        """Land some of the ready tasks, send some back, or say why they all wait."""
        tasks, round = await self.store.glance(in_state, State.MERGING), Round(self.store)
        self._suspects &= {task.work for task in tasks}
        together = [
            task for task in tasks if self.destination.takes_stacks and task.work not in self._suspects
        ]
        alone = [[task] for task in tasks if task not in together]
        for batch in filter(None, [together, *alone]):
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
            if any(task.state is State.QUEUED for task in await self.store.glance(contenders)):
                round.target_is_red = await self.target.obstacle(tip) is not None
            stacker = Stacker(self.repo, self.checkout, round, self.destination.admits, self.committer)
            if not (stack := await stacker.stack(tip, tasks)):
                return
            if (gate := await self._gate(stack)).result == "pass":
                await self.destination.land(job, round, tip, stack)
            elif red := await self.target.obstacle(tip) or await self._bisect(job, round, tip, stack, gate):
                await self._find_mender(job, stacker, tip, tasks, red)
        except Settled:
            return
        except Outdated:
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
        if not good and (red := await self.target.obstacle(tip, again=True)):
            return red
        if good and not has_just_passed and (await self._gate(stack[:good], again=True)).result != "pass":
            raise Outdated
        suspect = stack[bad - 1]
        if (gate := await self._gate(stack[:bad])).result == "pass":
            await self.gates.count_flake(suspect.commit, [suspect.task_id], failure.report)
            await self.destination.land(job, round, tip, stack[:bad])
            return None
        if good:
            await self.destination.land(job, round, tip, stack[:good])
        elif await self.repo.tip() != tip:
            raise Outdated
        if gate.result != "fail" and gate.command != SETUP:
            raise TreadleError(f"The gate of its merge could not run. {gate.report}")
        await round.report(suspect.task_id, h.TurnedDown(suspect.work, Reason("merge-red", gate.report)))
        return None

    async def _find_mender(
        self, job: str, stacker: Stacker, tip: str, tasks: list[Task], red: Reason
    ) -> None:
        """No task is blamed for a red target, but one that makes it pass may land."""
        stacker.round.target_is_red = True
        self._no_menders = {tried for tried in self._no_menders if tried[0] == tip}
        for task in tasks:
            if (tip, task.work) not in self._no_menders and (stack := await stacker.stack(tip, [task])):
                if (await self._gate(stack)).result == "pass":
                    return await self.destination.land(job, stacker.round, tip, stack)
                self._no_menders.add((tip, task.work))
                await stacker.round.block(task, red)
        return None

    async def _gate(self, stack: Sequence[Layer], *, again: bool = False) -> GateResult:
        ids = [layer.task_id for layer in stack]
        return await self.gates.of(stack[-1].commit, "batch", again=again, task_ids=ids)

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
