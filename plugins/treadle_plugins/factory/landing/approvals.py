"""The proof of an approval: a ref in the main repository.

An agent's sandbox may reach a shared database, but it can write neither that repository nor the remote. So
the merge queue does not take the row's word for it.
"""

from treadle_plugins.factory.repository import Repository

PREFIX = "refs/treadle/approved"


async def record(repo: Repository, task_id: str, work: str) -> None:
    await repo.pin(_ref(task_id, work), work)
    await repo.share(_ref(task_id, work))


async def is_recorded(repo: Repository, task_id: str, work: str) -> bool:
    """Raises `GitError` if the remote would know, and does not answer."""
    ref = _ref(task_id, work)
    if await repo.resolve(ref) == work:
        return True
    return (await repo.shared_refs(ref)).get(ref) == work


def _ref(task_id: str, work: str) -> str:
    return f"{PREFIX}/{task_id}/{work}"
