"""Tasks that conflict on a path take turns at it, so that each is mended once and then lands."""

from collections.abc import Collection, Iterable

from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.reasons import Reason


def turn_to_wait_for(task: Task, paths: Collection[str], contenders: Iterable[Task]) -> Reason | None:
    """Why `task`, which changes `paths`, may not start or land yet. `contenders` are oldest first."""
    for other in contenders:
        if other.id != task.id and _goes_first(other, task):
            shared = sorted(set(other.contested).intersection(paths))
            if shared:
                return Reason("turn", subject=other.id, names=shared)
    return None


def _goes_first(other: Task, task: Task) -> bool:
    is_older, is_being_mended = other.seq < task.seq, other.state is not State.QUEUED
    if task.contested and task.state is not State.QUEUED:
        # It has its turn. Only a task that holds a turn too, at other paths, can be ahead of it.
        return is_older and is_being_mended
    return is_older or is_being_mended
