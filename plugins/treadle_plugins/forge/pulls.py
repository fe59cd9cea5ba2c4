"""Follows the pull requests of tasks until they end, asking only about those that may have changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from treadle_plugins import PullTask, TaskPublish
from treadle_plugins.forge import feedback
from treadle_plugins.forge.comments import Comments, is_asking
from treadle_plugins.forge.desk import Desk, issue_of, pull_number
from treadle_plugins.forge.memory import Memory
from treadle_plugins.forge.protocol import Check, ForgeError, Obstacle, Pull
from treadle_plugins.forge.standing import Standing

FINISHED = ("merged", "no-change", "done", "cancelled")
SPOT_CHECKS = 2
"""A new run of CI shows in no list. So each poll also looks at the few that have been left alone longest."""
CI_GRACE = 600
"""Seconds for which a pull request is expected to get a check that it lacks."""
MAY_REOPEN = 14 * 86400
"""Seconds for which a pull request that a person has closed is still looked at, in case they merge it."""
RETRY_MERGE = 3600
_LATE_CI = Obstacle(words="CI has yet to report on it.", is_passing=True)


@dataclass(frozen=True)
class _Watched:
    settled: str | None = None
    """Its stamp, its head and its task's moment, if nothing was under way when it was last looked at."""
    looked_at: float = 0
    target_ci: str = ""
    """The target's checks, if it waits for those to change."""
    fits: str = ""
    """The newest target that it is known to merge into, and its head at that time."""
    waited_for: str = ""
    """The head for whose CI there is no more need to wait."""
    refused: str = ""
    """The `digest` with which the forge refused to merge it, and its words."""
    refused_at: float = 0
    refusal: str = ""
    is_behind: bool = False


class Pulls:
    """Owns the memory of each pull request whose task is open, or has just finished."""

    def __init__(self, desk: Desk, comments: Comments) -> None:
        self._desk, self._comments = desk, comments
        self._watched = Memory(desk.api, desk.scope, _Watched)
        self._target = self._tip = ""
        self._on_target: list[Check] | None = None

    @property
    def task_ids(self) -> list[str]:
        return [*self._watched]

    def watch(self, task_id: str) -> None:
        self._watched[task_id] = self._watched[task_id]

    def note_refusal(self, task_id: str, standing: Standing, obstacle: Obstacle) -> None:
        """Each try costs a gate, so the next waits until something has changed."""
        known = replace(self._watched[task_id], refused=standing.digest, refused_at=self._desk.now)
        self._watched[task_id] = replace(known, refusal=obstacle.words, is_behind=obstacle.is_behind)

    async def late_ci_at_merge(self, e: TaskPublish, standing: Standing) -> Obstacle | None:
        """An approval here, or a round that changed nothing, leads to the merge with no poll before it."""
        if self._watched[e.task.id].waited_for == e.head:
            return None
        on_target = await self._desk.forge.checks(e.tip)
        return _LATE_CI if feedback.is_unreported(e.task, standing.checks, on_target) else None

    async def poll(self, tasks: Mapping[str, PullTask], target: str) -> None:
        desk, ours = self._desk, [task for task in tasks.values() if task.link and task.state not in FINISHED]
        self._target = target
        await self._look_at_closed([task for task in tasks.values() if self._may_reopen(task)])
        if not ours:
            return
        listed = {pull.number: (pull, desk.stamp(pull.updated)) for pull in await desk.forge.open_pulls()}
        self._tip, self._on_target = await desk.forge.tip(target), None
        in_review = []
        for task in ours:
            with desk.apart(str(task.link)):
                if (found := listed.get(pull_number(str(task.link)))) is None:
                    await self._look_up(task)
                elif task.state == "review":
                    in_review.append((task, *found))
                elif is_asking(task) and issue_of(task) is None:
                    await self._comments.take_replies(found[0].number, task)
        in_review.sort(key=lambda entry: self._watched[entry[0].id].looked_at)
        waiting, spot_checks = [], SPOT_CHECKS
        for task, pull, stamp in in_review:
            with desk.apart(pull.link):
                state = stamp and f"{stamp} {pull.head} {task.since}"
                is_due = await self._has_news(task, state)
                if not is_due and spot_checks:
                    is_due, spot_checks = True, spot_checks - 1
                if not (is_due and await self._look_at(task, pull, state)):
                    waiting.append((task, pull))
        await self._compare_with_target(waiting)

    async def has_ended(self, task: PullTask) -> bool:
        """Whether its pull request is merged, closed or deleted. If so, the factory is told."""
        if task.link is None:
            return False
        pull = await self._look_up(task)
        return pull is None or not pull.is_open

    async def show(self, tasks: Mapping[str, PullTask], target: str) -> None:
        """Close the pull requests of tasks that have ended here, and tell of a task that has stopped."""
        self._target = target
        for task in tasks.values():
            if task.link is None:
                continue
            number = pull_number(task.link)
            with self._desk.apart(task.link):
                if issue_of(task) is None and (task.state == "parked" or self._comments.has_shown(number)):
                    await self._comments.show_task(number, task)
                if task.state in FINISHED and task.id in self._watched and not self._may_reopen(task):
                    await self._close(task, number)
        for task_id in self._watched:
            if task_id not in tasks or (tasks[task_id].state in FINISHED and not tasks[task_id].link):
                del self._watched[task_id]

    async def _close(self, task: PullTask, number: int) -> None:
        # Work that a person has pushed to the target leaves its pull request open, unless the forge notices.
        pull = await self._look_up(task)
        if pull and pull.is_open and task.cause != "pull-closed":
            await self._desk.forge.close_pull(pull)
        await self._desk.factory.settled(task)
        del self._watched[task.id]
        self._comments.forget(number)

    def _may_reopen(self, task: PullTask) -> bool:
        is_recent = self._desk.now < task.since + MAY_REOPEN
        return task.cause == "pull-closed" and is_recent and task.id in self._watched

    async def _look_at_closed(self, tasks: Sequence[PullTask]) -> None:
        for task in sorted(tasks, key=lambda task: self._watched[task.id].looked_at)[:SPOT_CHECKS]:
            self._watched[task.id] = replace(self._watched[task.id], looked_at=self._desk.now)
            with self._desk.apart(str(task.link)):
                await self._look_up(task)

    async def _look_up(self, task: PullTask) -> Pull | None:
        """Its pull request, unless that was deleted. If it has ended, the factory is told."""
        try:
            pull = await self._desk.forge.pull(pull_number(str(task.link)))
        except ForgeError as error:
            if not error.is_gone:
                raise
            await self._desk.factory.withdraw(task, "Its pull request was deleted.", is_pull_closed=True)
            return None
        if not pull.is_open and task.state != "merged":
            await self._report_end(task, pull)
        return pull

    async def _report_end(self, task: PullTask, pull: Pull) -> None:
        factory = self._desk.factory
        if pull.merged_as and await factory.merged(task, commit=pull.merged_as, head=pull.head):
            return
        if pull.merged_as is None:
            await factory.withdraw(task, "Its pull request was closed.", is_pull_closed=True)
        elif self._target not in ("", pull.target):
            why = f"Its pull request was merged into {pull.target}, and not into {self._target}."
            await factory.withdraw(task, why, is_pull_closed=True)
        else:
            await factory.remark(
                task, f"The forge calls it merged, but the target lacks {pull.merged_as[:10]}."
            )

    async def _has_news(self, task: PullTask, state: str | None) -> bool:
        known = self._watched[task.id]
        if state is None or state != known.settled:
            return True
        return bool(known.target_ci) and known.target_ci != _digest(self._tip, await self._target_checks())

    async def _look_at(self, task: PullTask, pull: Pull, state: str | None) -> bool:
        """Gives whether the task has left `review`."""
        desk, standing = self._desk, await Standing.of(self._desk, pull)
        states = {check.state for check in standing.checks}
        blame = feedback.Blame()
        if "failed" in states and task.head:
            blame = await feedback.blame(desk, task, standing, await self._target_checks())
        if await feedback.send_back(desk, task, standing, blame.task):
            return True
        if blame.old_target and not blame.task:
            return await desk.factory.recheck(task, with_target=True)
        obstacle = self._wrong_target(pull) or _of_red_ci(task, blame)
        if obstacle is None and desk.options.merge and task.head:
            obstacle = (
                await standing.obstacle(desk, task)
                or await self._late_ci(task, standing)
                or self._earlier_refusal(task, standing)
            )
            if obstacle is None or obstacle.is_behind:
                self._watched[task.id] = replace(self._watched[task.id], refused="", waited_for=pull.head)
                needs_target = obstacle or await desk.factory.conflicting([task], heads={task.id: pull.head})
                return await desk.factory.recheck(task, with_target=bool(needs_target))
        await desk.factory.remark(task, "\n".join([*([obstacle.words] if obstacle else []), *task.concerns]))

        is_under_way = "running" in states or (not states and self._may_get_checks(task))
        is_passing = obstacle is not None and obstacle.is_passing
        self._watched[task.id] = replace(
            self._watched[task.id],
            settled=None if is_under_way or is_passing else state,
            looked_at=desk.now,
            target_ci=_digest(self._tip, await self._target_checks()) if blame.target else "",
        )
        return False

    def _wrong_target(self, pull: Pull) -> Obstacle | None:
        words = f"It would be merged into {pull.target}, and not into {self._target}."
        return None if pull.target == self._target else Obstacle(words=words)

    def _may_get_checks(self, task: PullTask) -> bool:
        return self._desk.now < task.since + CI_GRACE

    async def _late_ci(self, task: PullTask, standing: Standing) -> Obstacle | None:
        if not self._may_get_checks(task):
            return None
        on_target = await self._target_checks()
        return _LATE_CI if feedback.is_unreported(task, standing.checks, on_target) else None

    def _earlier_refusal(self, task: PullTask, standing: Standing) -> Obstacle | None:
        known = self._watched[task.id]
        if known.refused == standing.digest and self._desk.now < known.refused_at + RETRY_MERGE:
            return Obstacle(words=known.refusal, is_behind=known.is_behind)
        return None

    async def _compare_with_target(self, waiting: Sequence[tuple[PullTask, Pull]]) -> None:
        """Git is asked: GitHub tells of conflicts only one by one, and Gitea may miss a merge by hand."""
        factory, heads = self._desk.factory, {task.id: pull.head for task, pull in waiting if task.head}
        fits = {task_id: f"{self._tip} {head}" for task_id, head in heads.items()}
        unknown = [task for task, _ in waiting if task.head and self._watched[task.id].fits != fits[task.id]]
        if unknown:
            await factory.merged_by_hand(unknown)
            for task in await factory.conflicting(unknown, heads=heads):
                await factory.recheck(task, with_target=True)
            for task in unknown:
                self._watched[task.id] = replace(self._watched[task.id], fits=fits[task.id])

    async def _target_checks(self) -> list[Check]:
        if self._on_target is None:
            self._on_target = await self._desk.forge.checks(self._tip)
        return self._on_target


def _of_red_ci(task: PullTask, blame: feedback.Blame) -> Obstacle | None:
    """For failures that go to no agent."""
    if blame.task:
        names, rounds = ", ".join(check.name for check in blame.task[:10]), feedback.ci_rounds(task)
        return Obstacle(
            words=f"CI fails in {names}, after {rounds} round{'' if rounds == 1 else 's'} for CI."
        )
    if blame.target:
        names = ", ".join(check.name for check in blame.target[:10])
        return Obstacle(words=f"CI fails in {names}, which has not passed on the target either.")
    return None


def _digest(tip: str, checks: Sequence[Check]) -> str:
    return sha256(repr((tip, checks)).encode()).hexdigest()
