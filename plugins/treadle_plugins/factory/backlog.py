"""What a person does to the queue, whether or not a loop is running."""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import sqlalchemy as sa

from treadle import TreadleError
from treadle_plugins.factory.events import TaskAdd
from treadle_plugins.factory.store.database import Database, control, controls, needs, storable, tasks
from treadle_plugins.factory.tasks.model import LANDED, Task, change, find

MAX_TEXT = 100_000
PAUSED = "Paused by `treadle pause`. Go on with `treadle resume`."
# It becomes part of a ref's name.
_ID = re.compile(r"(?=.{1,64}\Z)[A-Za-z0-9][\w-]*(\.[\w-]+)*(?<!\.lock)", re.ASCII)


class Refused(TreadleError):
    """Why the queue was left as it was."""


class Backlog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, drafts: Sequence[TaskAdd]) -> list[tuple[str, bool]]:
        """Add all or none. Gives each id, and whether it is new."""
        for draft in drafts:
            _check(draft)
        _refuse_cycles(drafts)
        named = {draft.task_id for draft in drafts if draft.task_id}
        with self._database.transaction() as db:
            for name in {name for draft in drafts for name in draft.after} - named:
                _get(db, name)
            return [_insert(db, draft, named) for draft in drafts]

    def answer(self, task_id: str, text: str) -> None:
        _check_text(text, "answer")
        with self._database.transaction() as db:
            task = _get(db, task_id)
            if task.state != "parked":
                raise Refused(f"{task.id} is {task.state}, and only a parked task takes an answer")
            asked = f"You asked: {task.question}\nThe answer: " if task.question else "The operator says: "
            _requeue(db, task, f"{task.answers}\n\n{asked}{text.strip()}".strip())

    def retry(self, task_id: str) -> None:
        with self._database.transaction() as db:
            task = _get(db, task_id)
            if task.state not in ("parked", "cancelled", "no-change"):
                raise Refused(f"{task.id} is {task.state}, so there is nothing to retry")
            _requeue(db, task, task.answers)

    def cancel(self, task_id: str) -> None:
        with self._database.transaction() as db:
            task = _get(db, task_id)
            if task.state in LANDED:
                raise Refused(f"{task.id} is {task.state}, so it is too late to cancel it")
            change(db, task, state="cancelled", reason="Cancelled by `treadle task cancel`.")

    def pause(self) -> None:
        with self._database.transaction() as db:
            db.execute(control.update().where(control.c.paused == "").values(paused=PAUSED))

    def resume(self) -> None:
        """End a pause and any back-off. After `max_cost`, as much again may be spent."""
        with self._database.transaction() as db:
            db.execute(control.update().where(control.c.overspent).values(spent=0, overspent=False))
            db.execute(control.update().values(paused="", held_until=0, errors=0, trips=0))


def _check(draft: TaskAdd) -> None:
    _check_text(draft.text, "task's text")
    if draft.task_id is not None and not _ID.fullmatch(draft.task_id):
        raise Refused(
            f"{draft.task_id[:80]!r} cannot be an id: use up to 64 letters, digits, '-' and '_', with single "
            "dots between them, and begin with a letter or a digit"
        )


def _check_text(text: str, what: str) -> None:
    if len(text) > MAX_TEXT:
        raise Refused(f"the {what} is longer than the limit of {MAX_TEXT:,} characters")
    if not text.strip():
        raise Refused(f"the {what} is empty")
    if storable(text) != text:
        raise Refused(f"the {what} has a NUL, or bytes that are not UTF-8")


def _refuse_cycles(drafts: Sequence[TaskAdd]) -> None:
    # A stored task cannot wait for a new one, so a cycle lies within the drafts.
    graph: TopologicalSorter[str] = TopologicalSorter()
    for draft in drafts:
        graph.add(draft.task_id or "", *filter(None, draft.after))
    try:
        graph.prepare()
    except CycleError as error:
        raise Refused(f"a cycle: {' after '.join(reversed(error.args[1]))}") from None


def _insert(db: sa.Connection, draft: TaskAdd, named: set[str]) -> tuple[str, bool]:
    text, task_id = draft.text.replace("\r\n", "\n").strip(), draft.task_id or _next_id(db, named)
    if stored := find(db, tasks.c.id == task_id):
        if stored[0].text != text:
            raise Refused(f"the id {task_id} is taken, by: {stored[0].title}")
        if not set(draft.after) <= set(db.scalars(sa.select(needs.c.needed).where(needs.c.task == task_id))):
            raise Refused(f"{task_id} is there already, and what it comes after cannot change")
        return task_id, False
    db.execute(tasks.insert(), {"id": task_id, "text": text, "state": "queued"})
    for needed in set(draft.after):
        db.execute(needs.insert(), {"task": task_id, "needed": needed})
    return task_id, True


def _next_id(db: sa.Connection, named: set[str]) -> str:
    number = controls(db).last_number + 1
    while f"t{number}" in named or find(db, tasks.c.id == f"t{number}"):
        number += 1
    db.execute(control.update().values(last_number=number))
    return f"t{number}"


def _get(db: sa.Connection, task_id: str) -> Task:
    if not (found := find(db, tasks.c.id == task_id)):
        raise Refused(f"no task has the id {task_id[:80]!r}. `treadle status` lists them.")
    return found[0]


def _requeue(db: sa.Connection, task: Task, answers: str) -> None:
    change(
        db, task, state="queued", reason="", question="", answers=answers, failures=0, conflicts=0, errors=0
    )
