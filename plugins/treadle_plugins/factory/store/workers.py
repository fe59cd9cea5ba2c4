"""Who is alive. DBOS has no heartbeat, so each worker keeps one here, on real time."""

import time

import sqlalchemy as sa

from treadle_plugins.factory.store.schema import workers
from treadle_plugins.factory.tasks.reasons import Reason


def shared_time(db: sa.Connection) -> float:
    """By the one clock that all workers have in common."""
    if db.dialect.name == "sqlite":
        return time.time()
    return float(db.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())


def join(db: sa.Connection, worker: str, home: str, takeover: float) -> None:
    """The caller has locked `home`, so whoever worked there before is dead."""
    db.execute(workers.delete().where(_is_at(db, home)))
    db.execute(workers.insert().values(id=worker, home=home, alive_until=shared_time(db) + takeover))


def beat(db: sa.Connection, worker: str, takeover: float) -> None:
    now = shared_time(db)
    db.execute(workers.update().where(workers.c.id == worker).values(alive_until=now + takeover))
    db.execute(workers.update().where(workers.c.alive_until <= now).values(trouble=None))


def leave(db: sa.Connection, worker: str) -> None:
    db.execute(workers.update().where(workers.c.id == worker).values(alive_until=0))


def living(db: sa.Connection) -> set[str]:
    return set(db.scalars(sa.select(workers.c.id).where(workers.c.alive_until > shared_time(db))))


def works_at(db: sa.Connection, worker: str, home: str) -> bool:
    return db.execute(workers.select().where(workers.c.id == worker, _is_at(db, home))).first() is not None


def set_trouble(db: sa.Connection, worker: str, trouble: Reason | None) -> None:
    """Say why this worker starts nothing."""
    db.execute(workers.update().where(workers.c.id == worker).values(trouble=trouble))


def any_trouble(db: sa.Connection) -> Reason | None:
    found: Reason | None = db.scalar(sa.select(workers.c.trouble).where(workers.c.trouble.is_not(None)))
    return found


def _is_at(db: sa.Connection, home: str) -> sa.ColumnElement[bool]:
    # A SQLite file has one home, whatever its machine and its folder are called by now.
    return sa.true() if db.dialect.name == "sqlite" else workers.c.home == home
