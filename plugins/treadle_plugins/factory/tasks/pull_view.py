"""What a plugin for pull requests sees of a task."""

from treadle_plugins.factory.pull_events import PullTask
from treadle_plugins.factory.tasks.model import Task
from treadle_plugins.factory.tasks.pull_transitions import FORMER_PULL
from treadle_plugins.factory.tasks.wording import explanation


def pull_task(task: Task, *, review: bool) -> PullTask:
    """`review` is the factory's option."""
    return PullTask(
        id=task.id,
        text=task.text,
        labels=task.labels,
        state=task.state.shown,
        since=task.since,
        cause=task.reason.kind if task.reason else "",
        detail=task.reason.detail if task.reason else "",
        reason=explanation(task.id, task.state, [task.reason]),
        summary="\n\n".join(dict.fromkeys(filter(None, (task.summary, task.last_words)))),
        cost=task.cost,
        attempts=task.attempts,
        branch=task.branch,
        link=task.link,
        work=task.work,
        head=task.pushed.head if task.pushed and task.is_published else None,
        commit=task.commit,
        concerns=task.concerns,
        lacks_approval=task.needs_approval(by_option=review) and task.approved != task.work,
        handled=task.handled,
        former_links=[key.removeprefix(FORMER_PULL) for key in task.handled if key.startswith(FORMER_PULL)],
        may_be_opened=task.may_be_opened,
    )
