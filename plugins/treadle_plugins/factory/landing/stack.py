"""Stacking the ready tasks on the tip, one commit each, and saying why a task is left out."""

import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from treadle_plugins.factory.landing import watch
from treadle_plugins.factory.landing.checkout import Checkout
from treadle_plugins.factory.landing.commits import Committer
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.store.tasks import TaskStore, contenders
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.turns import turn_to_wait_for

MAX_BATCH = 32
WATCHED_OVERLAPS = 10
"""For each task. All of its overlaps must go, so it is enough to notice when the first few do."""


@dataclass(frozen=True)
class Layer:
    """A task's commit, on top of the layer before it."""

    task_id: str
    work: str
    commit: str
    paths: Collection[str]
    """Those that it changes. They are only looked up while some path is contested."""


async def as_it_lands(committer: Committer, tip: str, stack: Sequence[Layer]) -> Sequence[Layer]:
    """Signed, if that is wanted. It is done last, so that nothing which fails the gate bears a signature."""
    if not committer.options.sign:
        return stack
    signed = []
    for layer in stack:
        tip = await committer.signed(layer.commit, tip)
        signed.append(replace(layer, commit=tip))
    return signed


@dataclass
class Round:
    """Owns what one landing job has found: whether any task moved, and if none did, what to wait for."""

    store: TaskStore
    moved: bool = False
    met_error: bool = False
    target_is_red: bool = False
    watched: set[Path] = field(default_factory=set)

    def rivals(self, contenders: Sequence[Task]) -> list[Task]:
        """No queued task starts on a red target, so none may keep out a task that could mend it."""
        return [task for task in contenders if not (self.target_is_red and task.state is State.QUEUED)]

    async def report(self, task_id: str, happening: h.Happening) -> None:
        task = await self.store.apply(task_id, happening)
        if not (isinstance(task, Task) and task.state is State.MERGING):
            self.moved = True

    async def block(self, task: Task, reason: Reason) -> None:
        if task.work and task.reason != reason:
            await self.report(task.id, h.Blocked(task.work, reason))


@dataclass
class Stacker:
    repo: Repository
    checkout: Checkout
    round: Round
    admits: Callable[[Round, Task, str], Awaitable[bool]]
    """The destination's say."""
    committer: Committer

    async def stack(self, tip: str, tasks: Sequence[Task]) -> list[Layer]:
        stack: list[Layer] = []
        # This is asked first, so that an unfinished merge of the user's makes us write no object.
        obstacle = None if self.repo.remote else await self.checkout.operation_under_way()
        for task in tasks:
            if len(stack) == MAX_BATCH or not await self._may_land(task, tip):
                continue
            if obstacle:
                self.round.watched |= watch.checkout_files(self.repo)
                await self.round.block(task, obstacle)
            elif layer := await self._layer(task, tip, stack):
                stack.append(layer)
        return stack

    async def _may_land(self, task: Task, tip: str) -> bool:
        assert task.work
        if not await self.repo.obtain(task.work, task.ref):
            self.round.met_error = True
            await self.round.block(task, Reason("absent", subject=task.ref or task.work))
        elif landed := await self.repo.landed(task.work, tip, task.base):
            await self.round.report(task.id, h.Landed(landed))
        else:
            return await self.admits(self.round, task, tip)
        return False

    async def _layer(self, task: Task, tip: str, stack: list[Layer]) -> Layer | None:
        assert task.base
        assert task.work
        base, work, top = task.base, task.work, stack[-1].commit if stack else tip
        merged = await self.repo.merger.merge(top, base, work)
        if merged.conflicts or merged.tree == await self.repo.tree(top):
            if stack:  # The cause may be a task that will not land, so this one waits for the next round.
                return None
            paths = await self.repo.changed_paths(base, work)
            conflicts = [name for name in merged.conflicts if name in paths] or merged.conflicts
            if conflicts:
                await self.round.report(task.id, h.Conflicted(work, (*conflicts,)))
            else:  # A person may have merged a pull request whose link a crash kept from being stored.
                await self.round.report(task.id, h.Landed(tip) if task.may_be_opened else h.Redundant(work))
            return None
        others = self.round.rivals(await self.round.store.glance(contenders))
        paths = await self.repo.changed_paths(base, work) if others else set()
        if reason := turn_to_wait_for(task, paths, others) or await self._overlap(tip, merged.tree):
            await self.round.block(task, reason)
            return None
        if not isinstance(message := await self.committer.message(task), str):
            await self.round.report(task.id, message)
            return None
        if task.reason and task.reason.kind not in ("landing-error", "branch-refused", "target-red"):
            await self.round.report(task.id, h.Blocked(work, None))
        commit = await self.repo.commit(merged.tree, top, message=message)
        return Layer(task.id, work, commit, paths)

    async def _overlap(self, tip: str, tree: str) -> Reason | None:
        reason = None if self.repo.remote else await self.checkout.overlap(tip, tree)
        if reason:
            files = {Path(reason.subject, name) for name in reason.names[:WATCHED_OVERLAPS]}
            # A name that is not UTF-8 is only shown here, so its folder stands in for it.
            files = {file if os.path.lexists(file) else file.parent for file in files}
            self.round.watched |= files | watch.checkout_files(self.repo) | watch.index_files(self.repo)
        return reason
