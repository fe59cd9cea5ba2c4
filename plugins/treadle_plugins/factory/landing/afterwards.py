"""Whether work that has landed is still on the target, which a person may have rebased or reset since."""

from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.tasks.model import Task


async def is_still_there(repo: Repository, tip: str, task: Task) -> bool:
    if task.commit and await repo.contains(tip, task.commit):
        return True
    return bool(task.work and await repo.git("rev-list", "-1", f"--grep=^Treadle-Work: {task.work}$", tip))


async def is_lost(repo: Repository, tip: str, task: Task) -> bool:
    """Only if that is certain. A shallow clone cannot tell, and a conflict leaves it open."""
    if not (task.commit and await repo.resolve(f"{task.commit}^")) or await is_still_there(repo, tip, task):
        return False
    merged = await repo.merger.merge(tip, f"{task.commit}^", task.commit)
    return not merged.conflicts and merged.tree != await repo.tree(tip)
