"""The proof of an approval: a ref in the main repository.

An agent's sandbox may reach a shared database, but it can write neither that repository nor the remote. So
the merge queue does not take the row's word for it.
"""

from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.tasks.model import Task

PREFIX = "refs/treadle/approved"


async def record(repo: Repository, task: Task) -> None:
    await repo.pin(_ref(task), task.work)
    await repo.share(_ref(task))


async def is_recorded(repo: Repository, task: Task) -> bool:
    """Raises `GitError` if the remote would know, and does not answer."""
    if task.approved != task.work:
        return False
    ref = _ref(task)
    return await repo.resolve(ref) == task.work or (await repo.shared_refs(ref)).get(ref) == task.work


def _ref(task: Task) -> str:
    # The same commit on another base is another change.
    return f"{PREFIX}/{task.id}/{task.base}-{task.work}"
