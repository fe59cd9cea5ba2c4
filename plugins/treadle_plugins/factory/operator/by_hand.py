"""Telling whether a person has added to a task's work, on its ref or its branch, and going on from that."""

import re
from collections.abc import Sequence

from treadle_plugins.factory.merging import UNFINISHED
from treadle_plugins.factory.operator.straightening import straightened
from treadle_plugins.factory.repository import BRANCH_COPIES, Repository
from treadle_plugins.factory.tasks.drafts import Refused
from treadle_plugins.factory.tasks.model import Task, Work

_MERGE_OF_OURS = re.compile(f"[0-9a-f]+ [0-9a-f]+ {UNFINISHED}")


async def commit_by_a_person(repo: Repository, task: Task) -> str | None:
    """The tip of the task's ref or branch, if somebody has put commits there for it to go on from."""
    if tip := await _moved_ref(repo, task):
        return tip
    tip = await unreturned(repo, task)
    return tip if tip and not task.job and await has_all_work(repo, task, tip) else None


async def unreturned(repo: Repository, task: Task) -> str | None:
    """The tip of the task's branch here, if that has commits which the task has never had."""
    if (tip := await repo.resolve(f"refs/heads/{task.branch}")) is None:
        return None
    if await repo.resolve(_ref_for(task, tip)):  # That ref may have a copy, which lacks a secret.
        return None
    on_the_remote = [f"{BRANCH_COPIES}{task.branch}", f"refs/remotes/{repo.remote}/{task.branch}"]
    return tip if await has_new_commits(repo, task, tip, on_the_remote if task.pushed else ()) else None


async def has_new_commits(repo: Repository, task: Task, tip: str, others: Sequence[str]) -> bool:
    """Whether it has some that neither the task, nor the target, nor the `others` have."""
    known = [f"--glob=refs/treadle/tasks/{task.id}/*", "--glob=refs/treadle/remote/*", repo.branch, *others]
    return bool(await repo.git("rev-list", "-1", "--ignore-missing", tip, "--not", *known, "--"))


async def has_all_work(repo: Repository, task: Task, commit: str) -> bool:
    """Whether `commit` is built on the work. The factory's merges of the target add nothing to that."""
    if not (task.base and task.work):
        return True
    if task.is_published and task.pushed and await repo.contains(commit, task.pushed.head):
        return True
    if not await repo.resolve(task.work):
        return False
    if await repo.contains(commit, task.work):
        return True
    work = await straightened(repo, task, task.work)
    form = ("--format=%P %s", "--no-commit-header")
    lacking = await repo.git("rev-list", *form, work, "--not", commit, task.base)
    return all(_MERGE_OF_OURS.fullmatch(line) for line in lacking.splitlines())


async def _moved_ref(repo: Repository, task: Task) -> str | None:
    tip = await repo.resolve(task.ref) if task.ref else None
    if tip is None or tip == task.work or task.job:
        return None
    if task.work and (not await repo.resolve(task.work) or await repo.contains(task.work, tip)):
        return None  # Another worker has saved more than this machine has fetched.
    if task.work and not await repo.contains(tip, task.work):
        return tip  # The factory only ever adds to a ref, so this was amended or rebased.
    subject = await repo.git("log", "-1", "--no-show-signature", "--format=%s", tip)
    return None if subject == UNFINISHED else tip


async def adopt(repo: Repository, task: Task, commit: str) -> Work:
    """A person's commit as the task's work, under a ref of the factory's own."""
    base = await repo.git.ask("merge-base", commit, await repo.tip())
    if (
        task.base
        and await repo.contains(commit, task.base)
        and (not base or await repo.contains(task.base, base))
    ):
        base = task.base  # The target may have dropped commits since, which the task must not bring back.
    if not base:
        raise Refused(f"the commit {commit[:10]} for {task.id} shares no history with {repo.target}")
    ref = _ref_for(task, commit)
    kept = await repo.keep(commit, base, ref)
    if kept.commit != commit:
        repo.git.api.session.tell(
            f"{commit[:10]} or its history holds a secret, so {task.id} goes on from a copy without it. "
            "Don't push your own commits."
        )
    await repo.share(ref)
    return Work(ref, base, kept.commit)


def _ref_for(task: Task, commit: str) -> str:
    return f"refs/treadle/tasks/{task.id}/by-hand-{commit[:12]}"
