"""The four groups in which a person sees the tasks, a page at a time."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from treadle_plugins.factory.store.schema import tasks
from treadle_plugins.factory.store.tasks import find
from treadle_plugins.factory.tasks.model import FINISHED, State, Task

WITH_A_PERSON = (State.REVIEW, State.PARKED, State.TAKEN)
_WITH_THE_LOOP = (State.WORKING, State.CHECKING, State.MERGING)


@dataclass(frozen=True)
class Group:
    condition: sa.ColumnElement[bool]
    order: tuple[sa.ColumnElement[Any], ...]

    def count(self, db: sa.Connection) -> int:
        return db.execute(sa.select(sa.func.count()).select_from(tasks).where(self.condition)).scalar_one()

    def page(self, db: sa.Connection, skip: int, limit: int) -> list[Task]:
        # An index alone gives the page, so only its own rows are read.
        chosen = sa.select(tasks.c.seq).where(self.condition).order_by(*self.order).offset(skip).limit(limit)
        rows = db.execute(tasks.select().where(tasks.c.seq.in_(chosen)).order_by(*self.order))
        return [Task(**row) for row in rows.mappings()]


def maybe_blocked(db: sa.Connection) -> list[Task]:
    """Those under way that have a call or a reason, which may be one for a person."""
    has_more = sa.or_(tasks.c.calls.is_not(None), tasks.c.reason.is_not(None))
    return find(db, tasks.c.state.in_(_WITH_THE_LOOP), has_more)


def by_name(blocked: Collection[Task], finished_since: float) -> dict[str, Group]:
    """`blocked` are the tasks that are under way, and yet need a person."""
    is_blocked = tasks.c.seq.in_([task.seq for task in blocked]) if blocked else sa.false()
    longest_first = (tasks.c.since, tasks.c.seq)
    return {
        "needs_person": Group(sa.or_(tasks.c.state.in_(WITH_A_PERSON), is_blocked), longest_first),
        "under_way": Group(
            sa.and_(tasks.c.state.in_(_WITH_THE_LOOP), ~is_blocked),
            (tasks.c.state == State.MERGING, *longest_first),
        ),
        "queued": Group(
            tasks.c.state == State.QUEUED, (tasks.c.priority.desc(), tasks.c.errors, tasks.c.seq)
        ),
        "finished": Group(
            sa.and_(tasks.c.state.in_(FINISHED), tasks.c.since >= finished_since),
            (tasks.c.since.desc(), tasks.c.seq.desc()),
        ),
    }
