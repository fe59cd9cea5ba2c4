"""What a loop and a person see of the queue, each in one snapshot."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

import sqlalchemy as sa

from treadle_plugins.factory.store import history, holds, picking, schema, workers
from treadle_plugins.factory.store.schema import control, needs, tasks
from treadle_plugins.factory.store.tasks import contenders, find, held_by_jobs, in_state
from treadle_plugins.factory.tasks.model import FINISHED, FREEING, OPEN, State, Task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.transitions import AWAITED_RETRIES
from treadle_plugins.factory.tasks.waiting import Surroundings

_REVISION = sa.select(control.c.revision)
_AT_WORK = sa.select(
    tasks.c.seq, tasks.c.progress, tasks.c.cost, tasks.c.calls, tasks.c.work, tasks.c.last_words
).where(tasks.c.job.is_not(None))
_TOTALS = sa.select(tasks.c.state, sa.func.count(), sa.func.sum(tasks.c.cost)).group_by(tasks.c.state)
_MOST_NAMED = 1000
"""How many ids a query may name. A database takes only so many parameters."""


@dataclass(frozen=True, kw_only=True)
class Survey:
    """What a tick decides by."""

    revision: int
    paused: Reason | None
    holds: Sequence[holds.Hold]
    ready: bool
    """Whether a task could start, but for a pause or a hold."""
    startable: bool
    busy: list[Task]
    """Those that a job holds, on any worker."""
    awaiting_checks: Sequence[Task]
    merging: Sequence[Task]
    contenders: Sequence[Task]
    notices_due: float | None
    has_young_notices: bool


@dataclass(frozen=True, kw_only=True)
class Overview:
    tasks: Sequence[Task]
    """Oldest first."""
    around: Surroundings
    counts: Mapping[State, int]
    """Like the cost and the flakes, of all tasks, whether or not they are listed."""
    cost: float
    flakes: int


def revision(db: sa.Connection) -> int:
    found: int = db.execute(_REVISION).scalar_one()
    return found


def stamp(db: sa.Connection, now: float) -> str:
    """Differs whenever a person would see a change. The revision alone misses what gives a loop no work."""
    at_work = sorted(map(repr, db.execute(_AT_WORK)))
    state = (revision(db), at_work, bool(workers.living(db)), holds.in_force(db, now))
    return sha256(ascii(state).encode()).hexdigest()[:16]


def survey(db: sa.Connection, now: float, default_backend: str) -> Survey:
    paused, held, ready = holds.paused(db), holds.in_force(db, now), picking.ready(db)
    unheld = picking.ready(db, [hold.backend for hold in held], default_backend) if ready and held else ready
    notices_due = history.next_due(db)
    return Survey(
        revision=revision(db),
        paused=paused,
        holds=held,
        ready=bool(ready),
        startable=bool(unheld) and not paused,
        busy=held_by_jobs(db),
        awaiting_checks=picking.awaiting_checks(db),
        merging=in_state(db, State.MERGING),
        contenders=contenders(db),
        notices_due=notices_due,
        has_young_notices=notices_due is not None and history.has_young_notices(db, AWAITED_RETRIES),
    )


def overview(db: sa.Connection, now: float, listed: Sequence[Task]) -> Overview:
    rows = db.execute(_TOTALS).all()
    return Overview(
        tasks=listed,
        around=surroundings(db, now, listed),
        counts={state: count for state, count, _ in rows},
        cost=sum(cost or 0 for _, _, cost in rows),
        flakes=db.execute(sa.select(control.c.flakes)).scalar_one(),
    )


def in_states(db: sa.Connection, states: Collection[State], most_finished: int | None) -> list[Task]:
    """Oldest first. With `most_finished`, only so many of the tasks that finished last are among them."""
    listed = in_state(db, *(state for state in states if state in OPEN or most_finished is None))
    if most_finished:
        finished = sa.select(tasks.c.seq).where(tasks.c.state.in_([s for s in states if s in FINISHED]))
        latest = finished.order_by(tasks.c.since.desc(), tasks.c.seq.desc()).limit(most_finished)
        listed = sorted([*listed, *find(db, tasks.c.seq.in_(latest))], key=lambda task: task.seq)
    return listed


def cancelled_from_merge_queue(db: sa.Connection, since: float) -> list[Task]:
    entries = schema.history.c
    was_merging = sa.exists().where(entries.task_id == tasks.c.id, entries.previous == State.MERGING)
    return find(db, tasks.c.state == State.CANCELLED, tasks.c.since >= since, was_merging)


def surroundings(db: sa.Connection, now: float, of: Sequence[Task]) -> Surroundings:
    """What keeps these tasks waiting."""
    waiters = [task.id for task in of if task.state is State.QUEUED]
    all_queued = sa.select(tasks.c.id).where(tasks.c.state == State.QUEUED)
    needed = tasks.alias()
    query = sa.select(needs.c.task, needed.c.id, needed.c.state).where(
        needs.c.task.in_(waiters if len(waiters) <= _MOST_NAMED else all_queued),
        needs.c.needed == needed.c.id,
        needed.c.state.not_in(FREEING),
    )
    unmet = defaultdict(list)
    for task_id, other, state in db.execute(query.order_by(needed.c.seq)):
        unmet[task_id].append((other, state))
    return Surroundings(
        loop_runs=bool(workers.living(db)),
        paused=holds.paused(db),
        trouble=workers.any_trouble(db),
        holds={hold.backend: hold.reason for hold in holds.in_force(db, now) if hold.reason},
        default_backend=db.execute(sa.select(control.c.backend)).scalar_one(),
        unmet=unmet,
        contenders=contenders(db),
    )
