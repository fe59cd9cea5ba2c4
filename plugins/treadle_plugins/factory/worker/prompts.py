"""What the factory says to its agents."""

from collections.abc import Sequence

from treadle_plugins.factory.tasks.model import Note, Task
from treadle_plugins.factory.tasks.wording import sentence

INSTRUCTIONS = """\
You work unattended on one task, in a clone that is yours alone. When you finish, all that you left in the \
folder is committed for you, the project's checks run, and then it is merged. Do not push. If the task \
needs no change, change nothing and say why. If you cannot go on without a person, call ask_user. If you \
cannot do it at all, call give_up. If you find other work that needs doing, call file_task and leave it, and \
if yours must come after another task, call wait_for_task."""
NOTHING_CHANGED = """\
You have changed nothing. If the task was done already, say so and finish: the tasks that come after it will \
then start. If it is not done, do it now, or call give_up with the reason."""
RESUMED = (
    "You have worked on this task before, in this conversation. Your old folder is gone: work in {slot}."
)

_NOTES = {
    "advice": "The operator says: {text}",
    "message": "The operator says: {text}",
    "answer": "You asked: {question}\nThe answer: {text}",
    "rejection": "A person reviewed the work, and sent it back: {text}",
    "hand-back": "A person has worked on this task, and hands it back: {text}",
    "verbatim": "{text}",
}


def prompt(task: Task, *, carried: bool, conflicts: Sequence[str], setup_problem: str) -> str:
    """The task's text, and then whatever has happened to the task so far."""
    parts = [task.text, *map(said, task.notes)]
    if task.feedback:
        parts.append(f"The last attempt at this task did not land. {sentence(task.feedback)}")
    if carried:
        parts.append("The work so far is in your folder, on top of the newest target. Go on from there.")
    if conflicts:
        parts.append(
            f"It conflicts with the target in: {', '.join(conflicts)}. Resolve that so that both changes "
            "survive, and remove any conflict markers. The target's side comes first, and the work's own "
            f"version of each file is in the commit {task.work}."
        )
    return "\n\n".join(filter(None, [*parts, setup_problem]))


def said(note: Note) -> str:
    return _NOTES[note.kind].format(text=note.text, question=note.question)
