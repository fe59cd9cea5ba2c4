"""The log's records of what the store has committed."""

from treadle import Api
from treadle_plugins.factory.store.tasks import Change
from treadle_plugins.factory.tasks.model import State
from treadle_plugins.factory.tasks.wording import explanation, sentence


def record(api: Api, change: Change) -> None:
    entry, task = change.entry, change.task
    if entry.by and entry.what != "add":  # `task-add` has what was added.
        api.observe("command", command=entry.what, taskId=entry.task_id or None, by=entry.by, text=entry.text)
    if task is None:
        return
    if entry.what == "undecided":
        api.observe("task-undecided", taskId=task.id, reason=sentence(task.reason))
    # A reader takes a task that was added for queued, so only one that begins as parked needs a record.
    is_new_state = task.state.shown != (entry.previous or State.QUEUED).shown
    if is_new_state or (task.state is State.MERGING and entry.what == "blocked"):
        reason = explanation(task.id, task.state, [task.reason])
        fields = {
            "state": task.state.shown,
            "reason": reason,
            "attempts": task.attempts,
            "commit": task.commit,
        }
        api.observe("task-state", taskId=task.id, **fields)
