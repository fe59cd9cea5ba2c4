"""Handing a task's work to a person on a branch, and taking it back."""

import anyio

from treadle import Api
from treadle_plugins.factory.connection import Connection
from treadle_plugins.factory.operator import by_hand
from treadle_plugins.factory.operator.straightening import straightened
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.store import workers
from treadle_plugins.factory.store.home import locked
from treadle_plugins.factory.store.tasks import get
from treadle_plugins.factory.tasks.drafts import Refused
from treadle_plugins.factory.tasks.model import Task, Work
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.wording import listed, sentence
from treadle_plugins.factory.worker.recovery import release_interrupted, salvage, slots_of

HANDED = "handed-"
"""Begins the name of a ref to what `take` has put on the branch, which is no person's new commit."""


async def check_branch(repo: Repository, task: Task) -> None:
    """Raises `Refused` if giving the task's branch its work would cost a person anything."""
    if await repo.resolve("refs/heads/treadle"):
        raise Refused(f"git cannot make {task.branch} beside your branch `treadle`. Rename that one.")
    work = await _newest_work(repo, task)
    if (tip := await repo.resolve(_ref(task))) is None:
        return
    if not task.job and (work is None or await repo.contains(tip, work)):
        return  # The branch has all of the work, and stays as it is.
    if await by_hand.has_new_commits(repo, task, tip, [work] if work else []):
        raise Refused(
            f"the branch {task.branch} has commits that the task's work lacks. Rename or delete it."
        )
    if folder := await repo.git("for-each-ref", "--format=%(worktreepath)", _ref(task)):
        raise Refused(f"{task.branch} is checked out in {folder}, and has to move. Switch to another branch.")


async def hand_over(connection: Connection, repo: Repository, task_id: str) -> str:
    """For a task that has just been taken: wait for its last save, and put that on its branch."""
    task = await _once_saved(connection, repo, task_id)
    work, tip = await _newest_work(repo, task), await repo.resolve(_ref(task))
    if tip is None or (work and not await repo.contains(tip, work)):
        new = work or await repo.tip()
        if new != task.work:
            await repo.pin(f"refs/treadle/tasks/{task.id}/{HANDED}{new[:12]}", new)
        await repo.git("update-ref", "-m", "treadle: take", _ref(task), new, tip or "")
    return task.branch


async def work_to_return(connection: Connection, repo: Repository, task: Task) -> Work:
    if (tip := await repo.resolve(_ref(task))) is None:
        start = task.ref or repo.target
        raise Refused(f"there is no branch {task.branch} here. To make it: git branch {task.branch} {start}")
    if repo.is_being_rebased(_ref(task)):
        raise Refused(sentence(Reason("rebase", subject=task.branch)))
    if folder := await repo.git("for-each-ref", "--format=%(worktreepath)", _ref(task)):
        status = await repo.git.ask("-C", folder, "status", "--porcelain", "--untracked-files=normal") or ""
        if names := [line[3:] for line in status.splitlines()]:
            connection.api.session.tell(
                f"{folder} has uncommitted changes, in {listed(names)}. {task.id} goes on from the last "
                "commit, without them."
            )
    return await by_hand.adopt(repo, task, tip)


async def work_by_hand(api: Api, repo: Repository, task: Task) -> Work | None:
    """What a person has committed on top of the task's work, without `take` and `return`."""
    commit = await _commit_by_hand(api, repo, task)
    return await by_hand.adopt(repo, task, commit) if commit else None


async def refuse_commits_by_hand(api: Api, repo: Repository, task: Task) -> None:
    if commit := await _commit_by_hand(api, repo, task):
        place = task.branch if commit == await repo.resolve(_ref(task)) else task.ref
        raise Refused(
            f"{place} has a commit that has not been gated. To land that too, use "
            f"`treadle task take {task.id}` and then `treadle task return {task.id}`."
        )


async def _commit_by_hand(api: Api, repo: Repository, task: Task) -> str | None:
    commit = await by_hand.commit_by_a_person(repo, task)
    if await by_hand.unreturned(repo, task) not in (None, commit):
        api.session.tell(
            f"{task.id} goes on without your commits on {task.branch}, which are not built on its work."
        )
    return commit


async def _once_saved(connection: Connection, repo: Repository, task_id: str) -> Task:
    api, store, home = connection.api, connection.store, connection.store.database.home
    while (task := await store.read(get, task_id)).job and task.worker:
        if await store.read(workers.works_at, task.worker, home.name):
            with locked(home.lock_file) as has_died:
                if has_died:
                    await salvage(store, slots_of(api, connection.options, repo, store))
                    await release_interrupted(store, repo, [task])
        elif task.worker not in await store.read(workers.living):
            api.session.tell(f"The worker that had {task.id} is silent, so this is what it saved last.")
            break
        await anyio.sleep(0.1)
    return task


async def _newest_work(repo: Repository, task: Task) -> str | None:
    if task.work and not await repo.obtain(task.work, task.ref):
        raise Refused(f"the work of {task.id}, {task.ref}, is not on this machine. Take it where it is.")
    if commit := await by_hand.commit_by_a_person(repo, task):
        return commit if commit == await repo.resolve(_ref(task)) else await straightened(repo, task, commit)
    if task.is_published and repo.remote:  # The person's pushes must fit the pull request's branch.
        return await repo.fetch_branch(task.branch) or task.work
    return task.work and await straightened(repo, task, task.work)


def _ref(task: Task) -> str:
    return f"refs/heads/{task.branch}"
