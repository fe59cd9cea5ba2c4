"""What the factory says to its agents."""

from collections.abc import Sequence

from treadle_plugins.factory.tasks.model import Task

INSTRUCTIONS = """\
You work unattended on one task, in a clone that is yours alone. When you finish, all that you left in the \
folder is committed for you, the project's checks run, and then it is merged. Do not push. If the task \
needs no change, change nothing and say why. If you cannot go on without a person, call ask_user. If you \
find other work that needs doing, call file_task and leave it."""


def prompt(task: Task, *, carried: bool, conflicts: Sequence[str], setup_problem: str) -> str:
    """The task's text, and then whatever has happened to the task so far."""
    parts = [task.text, task.answers]
    if task.feedback:
        parts.append(f"The last attempt at this task did not land. {task.feedback}")
    if carried:
        parts.append("The work so far is in your folder, on top of the newest target. Go on from there.")
    if conflicts:
        parts.append(
            f"It conflicts with the target in: {', '.join(conflicts)}. Resolve that so that both changes "
            "survive, and remove any conflict markers. The target's side comes first, and the work's own "
            f"version of each file is in the commit {task.work}."
        )
    return "\n\n".join(filter(None, [*parts, setup_problem]))
