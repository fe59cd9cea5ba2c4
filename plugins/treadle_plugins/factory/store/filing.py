"""Adding tasks, and changing what they come after."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import sqlalchemy as sa

from treadle_plugins.factory.events import TaskAdd
from treadle_plugins.factory.store.history import Entry
from treadle_plugins.factory.store.schema import control, needs, tasks
from treadle_plugins.factory.store.tasks import Transaction, columns_of, get, lookup
from treadle_plugins.factory.tasks.drafts import Refused, check_draft, clean_text, refuse_cycles
from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.reasons import Reason

_ADD_TASK, _ADD_NEED = tasks.insert(), needs.insert()


def add(tx: Transaction, drafts: Sequence[TaskAdd], by: str) -> list[tuple[str, bool]]:
    """Add all or none. Gives each id, and whether it is new."""
    graph = defaultdict[str, set[str]](set)
    for draft in drafts:
        check_draft(draft)
        graph[draft.task_id or ""].update(filter(None, draft.after))
    refuse_cycles(graph)  # A stored task cannot wait for a new one, so a cycle lies within the drafts.
    named = {draft.task_id for draft in drafts if draft.task_id}
    for name in {name for draft in drafts for name in draft.after} - named:
        get(tx.db, name)
    return [_add_one(tx, draft, named, by) for draft in drafts]


def ids_from_format_1(db: sa.Connection) -> set[str]:
    last = sa.select(control.c.last_of_format_1).scalar_subquery()
    return set(db.scalars(sa.select(tasks.c.id).where(tasks.c.seq <= last)))


def comes_after(db: sa.Connection, task_id: str) -> list[str]:
    return sorted(db.scalars(sa.select(needs.c.needed).where(needs.c.task == task_id)))


def set_after(db: sa.Connection, task_id: str, after: Collection[str]) -> None:
    graph = defaultdict[str, set[str]](set)
    for task, needed in db.execute(needs.select()):
        graph[task].add(needed)
    graph[task_id] = {get(db, name).id for name in after}
    refuse_cycles(graph)
    db.execute(needs.delete().where(needs.c.task == task_id))
    _add_needs(db, task_id, after)


def add_after(db: sa.Connection, task_id: str, needed: str, limit: int) -> None:
    if len(after := {*comes_after(db, task_id), needed}) > limit:
        raise Refused(f"it comes after {limit} tasks already")
    set_after(db, task_id, after)


def drop_after(tx: Transaction, task_id: str, needed: str) -> None:
    """Unless a person has edited the task."""
    if (task := lookup(tx.db, task_id)) is None or task.first_text is not None:
        return
    if tx.db.execute(needs.delete().where(needs.c.task == task_id, needs.c.needed == needed)).rowcount:
        tx.is_news = True


def _add_one(tx: Transaction, draft: TaskAdd, named: set[str], by: str) -> tuple[str, bool]:
    text, task_id = clean_text(draft.text), draft.task_id or _next_id(tx.db, named)
    if stored := lookup(tx.db, task_id):
        if text not in (stored.text, stored.first_text):
            raise Refused(f"the id {task_id} is taken, by: {stored.title}")
        if stored.first_text is None and not set(draft.after) <= set(comes_after(tx.db, task_id)):
            raise Refused(
                f"{task_id} is there already, and what it comes after cannot change by adding it again. "
                f"Use `treadle task edit {task_id} --after ID`."
            )
        return task_id, False
    task = Task(
        id=task_id,
        text=text,
        priority=draft.priority,
        model=draft.model,
        backend=draft.backend,
        labels=tuple(dict.fromkeys(draft.labels)),
        review=draft.review,
        since=tx.given.now,
    )
    if draft.parked:
        task = replace(task, state=State.PARKED, reason=Reason("proposed"))
    tx.db.execute(_ADD_TASK, columns_of(task))
    _add_needs(tx.db, task_id, draft.after)
    added = Entry(
        at=task.since, task_id=task_id, what="add", by=by, state=task.state, reason=task.reason, due=0
    )
    tx.append(added, task)
    return task_id, True


def _add_needs(db: sa.Connection, task_id: str, after: Collection[str]) -> None:
    for needed in set(after):
        db.execute(_ADD_NEED, {"task": task_id, "needed": needed})


def _next_id(db: sa.Connection, named: set[str]) -> str:
    number: int = db.execute(sa.select(control.c.last_number)).scalar_one() + 1
    while f"t{number}" in named or lookup(db, f"t{number}"):
        number += 1
    db.execute(control.update().values(last_number=number))
    return f"t{number}"
