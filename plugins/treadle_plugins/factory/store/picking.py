"""Which task starts next."""

import secrets
from collections.abc import Collection

import sqlalchemy as sa

from treadle_plugins.factory.store import holds
from treadle_plugins.factory.store.schema import needs, tasks
from treadle_plugins.factory.store.tasks import Transaction, contenders, oldest_first
from treadle_plugins.factory.tasks.happenings import Started
from treadle_plugins.factory.tasks.model import FREEING, State, Task
from treadle_plugins.factory.tasks.turns import turn_to_wait_for

_needed = tasks.alias()
_has_unmet_need = sa.exists().where(
    needs.c.task == tasks.c.id,
    needs.c.needed == _needed.c.id,
    *(_needed.c.state != state for state in FREEING),
)
_READY = (
    tasks.select()
    .where(tasks.c.state == State.QUEUED, tasks.c.job.is_(None), ~_has_unmet_need)
    .order_by(tasks.c.priority.desc(), tasks.c.errors, tasks.c.seq)
)
_LANDING = tasks.select().where(tasks.c.job.is_not(None), tasks.c.state == State.MERGING)
_UNCHECKED = tasks.select().where(tasks.c.state == State.CHECKING, tasks.c.job.is_(None))
_FIRST_READY = _READY.limit(1)


def ready(
    db: sa.Connection, held: Collection[str] = (), default_backend: str = "", limit: int = 1
) -> list[Task]:
    """The first queued tasks that wait for no other task, and need none of the `held` backends."""
    query = _FIRST_READY if limit == 1 else _READY.limit(limit)
    if waiting := _waiting_for_turns(db):
        query = query.where(tasks.c.id.not_in(waiting))
    if "*" in held:
        query = query.where(tasks.c.gate_first)
    elif held:
        backend = sa.func.coalesce(tasks.c.backend, default_backend)
        query = query.where(sa.or_(tasks.c.gate_first, backend.not_in(held)))
    return [Task(**row) for row in db.execute(query).mappings()]


def awaiting_checks(db: sa.Connection) -> list[Task]:
    """Those whose `task.merge` hooks are to run again, now or later."""
    return oldest_first(db, _UNCHECKED)


def claim_attempt(tx: Transaction, worker: str, default_backend: str) -> Task | None:
    if holds.paused(tx.db):
        return None
    held = [hold.backend for hold in holds.in_force(tx.db, tx.given.now)]
    return _claim_first(tx, ready(tx.db, held, default_backend), worker)


def claim_check(tx: Transaction, worker: str) -> Task | None:
    due = [task for task in awaiting_checks(tx.db) if task.not_before <= tx.given.now]
    return _claim_first(tx, due, worker)


def _claim_first(tx: Transaction, candidates: list[Task], worker: str) -> Task | None:
    if not candidates:
        return None
    claimed = tx.apply(candidates[0], Started(secrets.token_hex(6), worker))
    assert isinstance(claimed, Task)
    return claimed


def _waiting_for_turns(db: sa.Connection) -> list[str]:
    found = contenders(db)
    # One that started just as the target moves might be mended for a tip that is gone at once.
    if found and db.execute(_LANDING).first():
        return [task.id for task in found]
    return [task.id for task in found if turn_to_wait_for(task, task.contested, found)]
