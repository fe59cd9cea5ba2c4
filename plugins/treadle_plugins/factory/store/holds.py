"""What keeps tasks from starting: a pause of the whole loop, and a hold on one backend."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import sqlalchemy as sa

from treadle_plugins.factory.store import workers
from treadle_plugins.factory.store.history import Entry
from treadle_plugins.factory.store.schema import control, holds
from treadle_plugins.factory.store.tasks import Transaction
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.transitions import backoff_delay

BREAKER = 3
"""How many errors in a row hold a backend."""

_PAUSED = sa.select(control.c.paused)
_IN_FORCE = holds.select().where(holds.c.until > sa.bindparam("now"))
_WORKED = holds.update().where(holds.c.backend == sa.bindparam("of_backend")).values(errors=0, trips=0)


@dataclass(frozen=True)
class Hold:
    backend: str
    reason: Reason | None = None
    until: float = 0
    errors: int = 0
    """In a row."""
    trips: int = 0
    """How often it has been held since it last worked. Each hold is twice as long as the one before."""


def paused(db: sa.Connection) -> Reason | None:
    reason: Reason | None = db.scalar(_PAUSED)
    return reason


def in_force(db: sa.Connection, now: float) -> list[Hold]:
    return [Hold(**row) for row in db.execute(_IN_FORCE, {"now": now}).mappings()]


def pause(tx: Transaction, reason: Reason, by: str = "") -> None:
    """A person's pause does not hide the cause of an earlier one."""
    earlier = paused(tx.db)
    if earlier is None or reason.kind not in ("paused", earlier.kind):
        tx.db.execute(control.update().values(paused=reason))
        tx.append(Entry(at=tx.given.now, what="pause", by=by, reason=reason, due=0))


def resume(tx: Transaction, by: str) -> None:
    """End a pause and every hold. After `max_cost`, as much again may be spent."""
    if paused(tx.db) or in_force(tx.db, tx.given.now):
        tx.append(Entry(at=tx.given.now, what="resume", by=by, due=0))
    tx.db.execute(control.update().where(control.c.overspent).values(spent=0, overspent=False))
    tx.db.execute(control.update().values(paused=None))
    tx.db.execute(holds.delete())


def set_worker_trouble(tx: Transaction, worker: str, trouble: Reason | None) -> None:
    """Say why a worker starts nothing, or that it goes on."""
    workers.set_trouble(tx.db, worker, trouble)
    tx.append(Entry(at=tx.given.now, what="hold" if trouble else "resume", reason=trouble, due=0))


def spend(tx: Transaction, cost: float, limit: float | None) -> None:
    spent = round(tx.db.execute(sa.select(control.c.spent)).scalar_one() + cost, 9)
    tx.db.execute(control.update().values(spent=spent))
    if limit is not None and spent >= limit:
        tx.db.execute(control.update().values(overspent=True))
        pause(tx, Reason("max-cost", f"{spent:g}", f"{limit:g}"))


def backend_worked(tx: Transaction, backend: str) -> None:
    tx.db.execute(_WORKED, {"of_backend": backend})


def backend_failed(tx: Transaction, backend: str, detail: str) -> None:
    hold = _hold_of(tx.db, backend)
    tx.db.execute(holds.update().where(holds.c.backend == backend).values(errors=hold.errors + 1))
    # Attempts that began before a hold, and fail during it, are no news.
    if hold.errors + 1 >= BREAKER and hold.until <= tx.given.now:
        _extend(tx, hold, "breaker", backoff_delay(tx.given.backoff, hold.trips), detail)


def rate_limited(tx: Transaction, backend: str, detail: str, seconds: float | None) -> None:
    hold = _hold_of(tx.db, backend)
    wait = backoff_delay(tx.given.backoff, hold.trips) if seconds is None else seconds
    _extend(tx, hold, "rate-limit", max(wait, 1), detail)


def _extend(
    tx: Transaction, hold: Hold, kind: Literal["breaker", "rate-limit"], seconds: float, detail: str
) -> None:
    now = tx.given.now
    if (until := now + seconds) > hold.until:
        when = f"{datetime.fromtimestamp(until, UTC):%Y-%m-%d %H:%M:%S} UTC"
        reason = Reason(kind, detail, when, [hold.backend])
        values = {"reason": reason, "until": until, "trips": hold.trips + (hold.until <= now)}
        tx.db.execute(holds.update().where(holds.c.backend == hold.backend).values(values))
        tx.append(Entry(at=now, what="hold", text=hold.backend, reason=reason, due=0))


def _hold_of(db: sa.Connection, backend: str) -> Hold:
    if row := db.execute(holds.select().where(holds.c.backend == backend)).mappings().first():
        return Hold(**row)
    db.execute(holds.insert().values(backend=backend))
    return Hold(backend)
