"""The history: the audit trail, and the source of notices."""

from dataclasses import dataclass

import sqlalchemy as sa

from treadle_plugins.factory.store.schema import history
from treadle_plugins.factory.tasks.model import State
from treadle_plugins.factory.tasks.reasons import Reason

_INSERT = history.insert()
_IS_UNHEARD = history.c.due.is_not(None)
_NEXT_DUE = sa.select(sa.func.min(history.c.due)).where(_IS_UNHEARD)
_WITH_YOUNG_NOTICES = (
    sa.select(history.c.task_id)
    .where(_IS_UNHEARD)
    .group_by(history.c.task_id)
    .having(sa.func.max(history.c.tries) <= sa.bindparam("most_tries"))
    .limit(1)
)
_ALL_HEARD = history.update().where(_IS_UNHEARD).values(due=None, owed=None)


@dataclass(frozen=True, kw_only=True)
class Entry:
    seq: int = 0
    at: float
    task_id: str = ""
    """Empty for a pause, a hold or a resume."""
    what: str
    """The command, or the happening's name."""
    by: str = ""
    text: str = ""
    state: State | None = None
    previous: State | None = None
    reason: Reason | None = None
    commit: str | None = None

    due: float | None = None
    """When its notices are next to be delivered. None once all have been heard, or if it has none."""
    owed: tuple[tuple[str, str], ...] | None = None
    """After a first delivery, each event and plugin that is left."""
    tries: int = 0


def append(db: sa.Connection, entry: Entry) -> None:
    db.execute(_INSERT, {name: value for name, value in vars(entry).items() if name != "seq"})


def of_task(db: sa.Connection, task_id: str) -> list[Entry]:
    return _entries(db, history.c.task_id == task_id)


def omissions(db: sa.Connection, task_id: str) -> list[str]:
    """A line for each thing that any of the task's attempts has left out, although the task went on."""
    earlier: list[str] = []
    latest: list[str] = []
    for entry in _entries(db, history.c.task_id == task_id, history.c.what.in_(["started", "omitted"])):
        if entry.what == "started":
            earlier, latest = earlier + latest, []
        elif entry.reason:
            latest += entry.reason.detail.split("\n")
    mendable = (f"In an earlier attempt, {line}" for line in earlier if line not in latest)
    return [*dict.fromkeys([*latest, *mendable])]


def with_notices_due(db: sa.Connection, now: float, limit: int) -> list[Entry]:
    """All unheard entries of some tasks that have one that is due, oldest first."""
    due = sa.select(history.c.task_id).where(history.c.due <= now).order_by(history.c.due, history.c.seq)
    return _entries(db, _IS_UNHEARD, history.c.task_id.in_(db.scalars(due.limit(limit)).all()))


def next_due(db: sa.Connection) -> float | None:
    due: float | None = db.scalar(_NEXT_DUE)
    return due


def has_young_notices(db: sa.Connection, most_tries: int) -> bool:
    """Whether some task has unheard entries, none of which has failed more often than that."""
    return db.execute(_WITH_YOUNG_NOTICES, {"most_tries": most_tries}).first() is not None


def record_delivery(db: sa.Connection, entry: Entry) -> None:
    left = {"due": entry.due, "owed": entry.owed, "tries": entry.tries}
    db.execute(history.update().where(history.c.seq == entry.seq).values(left))


def mark_all_heard(db: sa.Connection) -> None:
    db.execute(_ALL_HEARD)


def _entries(db: sa.Connection, *where: sa.ColumnElement[bool]) -> list[Entry]:
    rows = db.execute(history.select().where(*where)).mappings()
    return sorted((Entry(**row) for row in rows), key=lambda entry: entry.seq)
