"""What a worker reads from the queue and writes to it. Each method is one transaction.

Any write may come twice, or late from a worker that was taken for dead. So each names the job or the work
that it is about, and does nothing if the task has moved on.
"""

import secrets
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from treadle import Api, SetupError
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.store.database import (
    Database,
    control,
    controls,
    endings,
    needs,
    passed,
    tasks,
    workers,
)
from treadle_plugins.factory.tasks.model import LANDED, Task, change, find
from treadle_plugins.factory.tasks.outcome import Outcome, consequences

P = ParamSpec("P")
T = TypeVar("T")

BREAKER = 3
MAX_BACKOFF = 900

_needed = tasks.alias()
_unmet = sa.exists().where(
    needs.c.task == tasks.c.id, needs.c.needed == _needed.c.id, _needed.c.state.not_in(LANDED)
)
_NEXT = (
    tasks.select()
    .where(tasks.c.state == "queued", tasks.c.job.is_(None), ~_unmet)
    .order_by(tasks.c.errors, tasks.c.seq)
    .limit(1)
)


@dataclass(frozen=True, kw_only=True)
class Survey:
    ready: bool
    """Whether a task could start, but for a pause or a hold."""
    paused: str
    held: str
    busy: list[Task]
    """Those that an attempt holds, on any worker."""
    merging: list[Task]
    endings: list[dict[str, Any]]


def _atomic(
    fn: Callable[Concatenate["Ledger", sa.Connection, P], T],
) -> Callable[Concatenate["Ledger", P], Coroutine[Any, Any, T]]:
    """Run a method in a transaction, off the event loop, and record the tasks that it returns as moved."""

    @wraps(fn)
    async def method(self: "Ledger", /, *args: P.args, **kwargs: P.kwargs) -> T:
        def run() -> T:
            with self.database.transaction() as db:
                return fn(self, db, *args, **kwargs)

        if isinstance(result := await self.database.patiently(run), Task):
            fields = {name: getattr(result, name) for name in ("state", "reason", "attempts", "commit")}
            self.api.observe("task-state", taskId=result.id, **fields)
        return result

    return method


class Ledger:
    def __init__(self, api: Api, database: Database, options: Options) -> None:
        self.api, self.database, self._options = api, database, options
        self.worker = f"w{secrets.token_hex(4)}"

    @_atomic
    def join(self, db: sa.Connection, home: str) -> None:
        """The caller has locked `home`, so whoever worked there before is dead."""
        db.execute(workers.delete().where(workers.c.home == home if self.database.shared else sa.true()))
        db.execute(workers.insert().values(id=self.worker, home=home, alive_until=self._deadline(db)))
        db.execute(passed.delete())  # the gate may have changed

    @_atomic
    def aim(self, db: sa.Connection, target: str) -> None:
        """Store the target. Raises `SetupError` if a mere change of branch would redirect work under way."""
        stored = controls(db).target
        if stored not in ("", target) and not self._options.target:
            begun = sa.or_(tasks.c.work.is_not(None), tasks.c.job.is_not(None))
            if ids := [task.id for task in find(db, begun, tasks.c.state.not_in((*LANDED, "cancelled")))]:
                raise SetupError(
                    f"{target} is checked out, but there is work for {stored} in: {', '.join(ids[:10])}. "
                    f"Check out {stored}, or name either branch as `target` under [plugins.factory]."
                )
        db.execute(control.update().values(target=target))

    @_atomic
    def beat(self, db: sa.Connection) -> set[str]:
        """Show that this worker lives, and give all that do."""
        db.execute(workers.update().where(workers.c.id == self.worker).values(alive_until=self._deadline(db)))
        db.execute(workers.update().where(workers.c.alive_until <= self.database.now(db)).values(trouble=""))
        return self._living(db)

    @_atomic
    def leave(self, db: sa.Connection) -> None:
        db.execute(workers.update().where(workers.c.id == self.worker).values(alive_until=0))

    @_atomic
    def complain(self, db: sa.Connection, trouble: str) -> None:
        """Say why this worker starts nothing."""
        db.execute(workers.update().where(workers.c.id == self.worker).values(trouble=trouble))

    @_atomic
    def survey(self, db: sa.Connection) -> Survey:
        switches = controls(db)
        return Survey(
            ready=db.execute(_NEXT).first() is not None,
            paused=switches.paused,
            held=switches.held if switches.held_until > self.database.now(db) else "",
            busy=find(db, tasks.c.job.is_not(None)),
            merging=find(db, tasks.c.state == "merging"),
            endings=[dict(row) for row in db.execute(endings.select().order_by(endings.c.seq)).mappings()],
        )

    @_atomic
    def claim(self, db: sa.Connection) -> Task | None:
        """Take the next task that may start."""
        switches = controls(db)
        if switches.paused or switches.held_until > self.database.now(db):
            return None
        if (row := db.execute(_NEXT).mappings().first()) is None:
            return None
        task = Task(**row)
        holder = {"job": secrets.token_hex(6), "worker": self.worker}
        return change(db, task, state="working", reason="", attempts=task.attempts + 1, **holder)

    @_atomic
    def record_work(self, db: sa.Connection, task_id: str, job: str, ref: str, base: str, work: str) -> None:
        for task in find(db, tasks.c.id == task_id):
            if task.job == job or task.ref is None:
                change(db, task, ref=ref)
            newest = task.work is None or (task.ref == ref and task.state != "merging")
            if task.job == job or (task.job is None and newest):
                change(db, task, base=base, work=work)

    @_atomic
    def settle(self, db: sa.Connection, job: str, outcome: Outcome) -> Task | None:
        """End an attempt."""
        for task in find(db, tasks.c.job == job):
            self._judge_backend(db, outcome)
            values = consequences(task, outcome, self._options.attempts) if task.state == "working" else {}
            return change(db, task, job=None, worker=None, **values)
        return None

    @_atomic
    def charge(self, db: sa.Connection, task_id: str | None, cost: float) -> None:
        for task in find(db, tasks.c.id == task_id) if task_id else ():
            change(db, task, cost=round((task.cost or 0) + cost, 9))
        spent = round(controls(db).spent + cost, 9)
        db.execute(control.update().values(spent=spent))
        if (limit := self._options.max_cost) is not None and spent >= limit:
            reason = f"Paused: ${spent:g} is spent, and max_cost is ${limit:g}. `treadle resume` renews it."
            db.execute(control.update().values(paused=reason, overspent=True))

    @_atomic
    def lead_merges(self, db: sa.Connection, wanted: bool) -> bool:
        """Take the merge queue or give it up. This only saves gates: a landing is safe without it."""
        if controls(db).merger in self._living(db) - {self.worker}:
            return False
        db.execute(control.update().values(merger=self.worker if wanted else ""))
        return True

    @_atomic
    def still_merging(self, db: sa.Connection, works: Sequence[str]) -> bool:
        return set(works) <= {task.work for task in find(db, tasks.c.state == "merging")}

    @_atomic
    def delay(self, db: sa.Connection, task_id: str, work: str, reason: str) -> Task | None:
        """Say why a task cannot land yet."""
        task = _merging(db, task_id, work)
        return change(db, task, reason=reason) if task and task.reason != reason else None

    @_atomic
    def turn_back(self, db: sa.Connection, task_id: str, work: str, outcome: Outcome) -> Task | None:
        task = _merging(db, task_id, work)
        return task and change(db, task, **consequences(task, outcome, self._options.attempts))

    @_atomic
    def record_landing(self, db: sa.Connection, task_id: str, commit: str) -> Task | None:
        """Whatever has happened to the task meanwhile, its commit is on the target."""
        for task in find(db, tasks.c.id == task_id, tasks.c.state != "merged"):
            return change(db, task, state="merged", reason="", commit=commit)
        return None

    @_atomic
    def forget_ending(self, db: sa.Connection, key: str) -> None:
        db.execute(endings.delete().where(endings.c.key == key))

    @_atomic
    def has_passed(self, db: sa.Connection, tree: str) -> bool:
        return db.execute(passed.select().where(passed.c.tree == tree)).first() is not None

    @_atomic
    def record_gate(self, db: sa.Connection, tree: str, passes: bool) -> None:
        db.execute(passed.delete().where(passed.c.tree == tree))
        if passes:
            db.execute(passed.insert().values(tree=tree))

    def _judge_backend(self, db: sa.Connection, outcome: Outcome) -> None:
        now, switches = self.database.now(db), controls(db)
        values: dict[str, object] = {}
        until = 0.0
        backoff = now + min(self._options.backoff * 2 ** min(switches.trips, 20), MAX_BACKOFF)
        # Attempts that began before a hold, and fail during it, are no news.
        trips = switches.trips + (switches.held_until <= now)
        if outcome.kind == "pause":
            values = {"paused": f"Paused by {outcome.detail}"}
        elif outcome.kind == "rate_limit":
            until, why = max(outcome.retry_at or backoff, now + 1), "A rate limit holds"
            values = {"trips": trips}
        elif outcome.kind == "error":
            values = {"errors": switches.errors + 1}
            if switches.errors + 1 >= BREAKER and switches.held_until <= now:
                until, why = backoff, f"After {switches.errors + 1} errors in a row, the breaker holds"
                values["trips"] = trips
        elif outcome.kind not in ("interrupted", "stuck"):
            values = {"errors": 0, "trips": 0}
        if until > switches.held_until:
            when = f"{datetime.fromtimestamp(until, UTC):%Y-%m-%d %H:%M:%S} UTC"
            values |= {"held_until": until, "held": f"{why} new attempts until {when}: {outcome.detail}"}
        if values:
            db.execute(control.update().values(values))

    def _living(self, db: sa.Connection) -> set[str]:
        return set(db.scalars(sa.select(workers.c.id).where(workers.c.alive_until > self.database.now(db))))

    def _deadline(self, db: sa.Connection) -> float:
        return self.database.now(db) + self._options.takeover


def _merging(db: sa.Connection, task_id: str, work: str) -> Task | None:
    return next(iter(find(db, tasks.c.id == task_id, tasks.c.state == "merging", tasks.c.work == work)), None)
