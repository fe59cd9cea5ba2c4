"""The store: the one way in which a task's row changes, together with its history."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from anyio.lowlevel import checkpoint_if_cancelled

from treadle_plugins.factory.options import Options
from treadle_plugins.factory.store import history, workers
from treadle_plugins.factory.store.history import Entry
from treadle_plugins.factory.store.masking import masked
from treadle_plugins.factory.store.schema import control, needs, tasks
from treadle_plugins.factory.tasks.drafts import Refused
from treadle_plugins.factory.tasks.happenings import Blocked, CallWaits, Command, Happening, Omitted
from treadle_plugins.factory.tasks.model import FINISHED, OPEN, State, Task
from treadle_plugins.factory.tasks.pull_transitions import SETTLED_PULL
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.transitions import Circumstances, Refusal, transition

if TYPE_CHECKING:
    from treadle_plugins.factory.store.database import Database

P = ParamSpec("P")
T = TypeVar("T")

_FIELDS = [one.name for one in fields(Task) if one.name != "seq"]
_BY_ID = tasks.select().where(tasks.c.id == sa.bindparam("id"))
_CONTENDERS = tasks.select().where(tasks.c.contested.is_not(None))
_HELD = tasks.select().where(tasks.c.job.is_not(None))
_NEEDED = sa.select(needs.c.needed).where(needs.c.task == sa.bindparam("id"))
_MERGED_NEEDS = tasks.select().where(tasks.c.id.in_(_NEEDED), tasks.c.commit.is_not(None))
_UPDATE = tasks.update().where(tasks.c.seq == sa.bindparam("of_seq"))
_NEXT_REVISION = control.update().values(revision=control.c.revision + 1)


@dataclass(frozen=True)
class Change:
    """An entry of the history that has just been committed, with the task as that left it."""

    entry: Entry
    task: Task | None = None


@dataclass
class Transaction:
    """Owns the changes that are committed together, or not at all."""

    db: sa.Connection
    given: Circumstances
    changes: list[Change] = field(default_factory=list)
    is_news: bool = False
    """Whether a loop should look at the queue again."""

    def apply(self, task: Task, happening: Happening) -> Task | Refusal:
        new = transition(task, happening, self.circumstances_of(task))
        if isinstance(new, Refusal) or new is task:
            return new
        changed = {name: value for name, value in columns_of(new).items() if value != getattr(task, name)}
        if changed:
            self.db.execute(_UPDATE, {"of_seq": task.seq, **changed})
        is_notable = isinstance(happening, Command | CallWaits | Omitted)
        if is_notable or changed.keys() & {"state", "reason", "flakes", "undecided"}:
            self.remember(new, happening, task.state)
        elif "job" in changed:
            self.is_news = True
        return new

    def remember(self, task: Task, happening: Happening, previous: State) -> None:
        by, text = (happening.by, happening.summary) if isinstance(happening, Command) else ("", "")
        wait = _wait_begun(happening)
        entry = Entry(
            at=self.given.now,
            task_id=task.id,
            what=_name(happening),
            by=by,
            text=text,
            state=task.state,
            previous=previous,
            reason=happening.reason if isinstance(happening, Omitted) else wait or task.reason,
            commit=task.commit,
            due=None if task.state is previous and not wait else 0,
        )
        self.append(entry, task)

    def append(self, entry: Entry, task: Task | None = None) -> None:
        history.append(self.db, entry)
        self.changes.append(Change(entry, task))
        self.is_news = True

    def circumstances_of(self, task: Task) -> Circumstances:
        if task.state is State.MERGING and task.worker:
            return replace(self.given, living=workers.living(self.db))
        return self.given


class TaskStore:
    """Runs reads and transactions off the event loop, and tells `on_commit` of each that brings news."""

    def __init__(
        self,
        database: "Database",
        options: Options,
        now: Callable[[], float],
        on_commit: Callable[[Sequence[Change]], None],
    ) -> None:
        self.database, self.now = database, now
        self.mask: Callable[[str], str] = str
        """Takes secrets out of the text in a transaction's arguments. The loop sets it."""
        self.has_listeners = True
        """Whether anybody may hear the history's notices. Only a running loop can tell that nobody will."""
        self._options, self._on_commit = options, on_commit

    async def apply(self, task_id: str, happening: Happening) -> Task | Refusal:
        return await self.transact(lambda tx, what: tx.apply(get(tx.db, task_id), what), happening)

    async def transact(
        self, fn: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`fn` may run twice, if the server's answer to the commit is lost."""
        args = masked(args, self.mask)

        def run() -> tuple[T, Transaction]:
            with self.database.writing() as db:
                tx = Transaction(db, self.circumstances())
                result = fn(tx, *args, **kwargs)
                if tx.is_news:
                    db.execute(_NEXT_REVISION)
                if tx.changes and not self.has_listeners:
                    history.mark_all_heard(db)
                return result, tx

        result, tx = await self.database.with_retry(run)
        if tx.is_news:
            self._on_commit(tx.changes)
        return result

    async def write(
        self, fn: Callable[Concatenate[sa.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For what is no news, such as a heartbeat."""
        return await self.transact(lambda tx: fn(tx.db, *args, **kwargs))

    async def read(
        self, fn: Callable[Concatenate[sa.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def run() -> T:
            with self.database.reading() as db:
                return fn(db, *args, **kwargs)

        return await self.database.with_retry(run)

    async def glance(
        self, fn: Callable[Concatenate[sa.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A `read` of a few rows by an index, which takes less time than the way to a thread and back."""
        if not self.database.reads_at_once:
            return await self.read(fn, *args, **kwargs)
        await checkpoint_if_cancelled()
        with self.database.reading() as db:
            return fn(db, *args, **kwargs)

    def circumstances(self) -> Circumstances:
        options = self._options
        return Circumstances(
            now=self.now(), attempts=options.attempts, backoff=options.backoff, review=options.review
        )


def lookup(db: sa.Connection, task_id: str) -> Task | None:
    row = db.execute(_BY_ID, {"id": task_id}).mappings().first()
    return Task(**row) if row else None


def get(db: sa.Connection, task_id: str) -> Task:
    """Raises `Refused` for an id that no task has."""
    if (task := lookup(db, task_id)) is None:
        raise Refused(f"no task has the id {task_id[:80]!r}. `treadle status` lists them.")
    return task


def find(db: sa.Connection, *where: sa.ColumnElement[bool]) -> list[Task]:
    """Oldest first."""
    return oldest_first(db, tasks.select().where(*where))


def in_state(db: sa.Connection, *states: State) -> list[Task]:
    return oldest_first(db, _having_state(states))


def with_open_pulls(db: sa.Connection) -> list[Task]:
    return find(db, tasks.c.state.in_(OPEN), tasks.c.link.is_not(None))


def with_unsettled_pulls(db: sa.Connection, since: float) -> list[Task]:
    keys = sa.func.coalesce(sa.type_coerce(tasks.c.handled, sa.Text), "")
    has_ended = sa.and_(tasks.c.state.in_(FINISHED), tasks.c.since >= since)
    return find(db, has_ended, tasks.c.link.is_not(None), ~keys.contains(f'"{SETTLED_PULL}"'))


def merged_needs(db: sa.Connection, task_id: str) -> list[Task]:
    return [Task(**row) for row in db.execute(_MERGED_NEEDS, {"id": task_id}).mappings()]


def held_by_jobs(db: sa.Connection) -> list[Task]:
    return oldest_first(db, _HELD)


def contenders(db: sa.Connection) -> list[Task]:
    return oldest_first(db, _CONTENDERS)


def columns_of(task: Task) -> dict[str, Any]:
    return {name: getattr(task, name) for name in _FIELDS}


def oldest_first(db: sa.Connection, query: sa.Executable) -> list[Task]:
    # With ORDER BY, SQLite would walk the whole table instead of using a partial index.
    rows = db.execute(query)
    names = [*map(str, rows.keys())]
    found = (Task(**dict(zip(names, row, strict=True))) for row in rows)
    return sorted(found, key=lambda task: task.seq)


@cache
def _having_state(states: tuple[State, ...]) -> sa.Executable:
    """Each tick asks, and to build a statement takes longer than to run it."""
    return tasks.select().where(sa.or_(sa.false(), *(tasks.c.state == state for state in states)))


def _wait_begun(happening: Happening) -> Reason | None:
    """What a task now waits for, although its state has not changed."""
    if isinstance(happening, CallWaits):
        return Reason("call", happening.call.question, happening.call.id)
    return happening.reason if isinstance(happening, Blocked) else None


def _name(happening: Happening) -> str:
    """A command's name, or a class's in the form `turned-down`."""
    if isinstance(happening, Command):
        return happening.name
    return re.sub(r"(?<=.)([A-Z])", r"-\1", type(happening).__name__).lower()
