"""What a running loop tries out for other plugins: a merge, and a gate in a fresh slot."""

from treadle import Api, Next, TreadleError, on
from treadle_plugins.factory.events import TrialGate, TrialMerge, TrialMerged
from treadle_plugins.factory.worker.hooks import LoopHooks
from treadle_plugins.gate import GateResult
from treadle_plugins.git import GitError

_UNTIL_DONE = None  # Git and the gate have timeouts of their own, and others may be ahead of this one.


class TrialHooks(LoopHooks):
    @on(TrialMerge, budget=_UNTIL_DONE)
    async def try_merge(self, api: Api, e: TrialMerge, next: Next[TrialMerge, TrialMerged]) -> TrialMerged:
        if self._loop is None:
            return await next(e)
        repo = self._loop.repo
        base, work = await self._known(e.base), await self._known(e.commit)
        try:
            tip = await repo.tip()
        except GitError:  # A remote that is away holds up only the landing.
            tip = await repo.last_tip()
        merged = await repo.merger.merge(tip, base, work)
        commit = None if merged.conflicts else await repo.merger.scratch_commit(merged.tree, tip)
        return TrialMerged(tip=tip, commit=commit)

    @on(TrialGate, budget=_UNTIL_DONE)
    async def try_gate(self, api: Api, e: TrialGate, next: Next[TrialGate, GateResult]) -> GateResult:
        if self._loop is None:
            return await next(e)
        try:
            # An earlier pass does not count, because it may have been in an agent's own slot.
            return await self._loop.gates.of(await self._known(e.commit), "trial", again=True)
        except (TreadleError, OSError) as error:
            return GateResult(output=str(error))

    async def _known(self, name: str) -> str:
        if commit := self._loop and await self._loop.repo.resolve(name):
            return commit
        raise TreadleError(f"{name!r} is no commit of this repository")
