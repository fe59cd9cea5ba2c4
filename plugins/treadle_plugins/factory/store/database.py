"""The factory's tables, in SQLite or PostgreSQL."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
import sqlalchemy as sa

from treadle import SetupError, TreadleError

T = TypeVar("T")

FORMAT = 1
OUTAGE = 120
"""Seconds for which a worker waits for a server that has gone away."""
_LOCK = int.from_bytes(b"treadle")


class StateError(TreadleError):
    """The factory's database cannot be used."""


def storable(text: str) -> str:
    """`text` without what a database or a git message cannot hold: NUL and lone surrogates."""
    return text.encode(errors="replace").decode().replace("\0", "?")


class _Text(sa.TypeDecorator[str]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, nullable=False, default=0)


def _text(name: str) -> sa.Column[str]:
    return sa.Column(name, _Text, nullable=False, default="")


_schema = sa.MetaData()
tasks = sa.Table(
    "treadle_tasks",
    _schema,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("id", _Text, nullable=False, unique=True),
    *map(_text, ("text", "state", "reason", "question", "answers", "feedback")),
    *map(_count, ("attempts", "failures", "conflicts", "errors")),
    *(sa.Column(name, sa.Text) for name in ("ref", "base", "work", "commit", "job", "worker")),
    sa.Column("cost", sa.Double),
    # Picking reads the first of these, and so never walks past a finished task.
    sa.Index("treadle_tasks_by_state", "state", "errors", "seq"),
    sa.Index(
        "treadle_tasks_by_job",
        "job",
        sqlite_where=sa.text("job IS NOT NULL"),
        postgresql_where=sa.text("job IS NOT NULL"),
    ),
)
needs = sa.Table(
    "treadle_needs",
    _schema,
    sa.Column("task", sa.Text, primary_key=True),
    sa.Column("needed", sa.Text, primary_key=True),
)
endings = sa.Table(
    "treadle_endings",  # the `task.end` notices that are still to be raised
    _schema,
    sa.Column("seq", sa.Integer, primary_key=True),
    *map(_text, ("key", "task_id", "state", "reason")),
    sa.Column("commit", sa.Text),
)
workers = sa.Table(
    "treadle_workers",
    _schema,
    sa.Column("id", sa.Text, primary_key=True),
    _text("home"),
    _text("trouble"),
    sa.Column("alive_until", sa.Double, nullable=False),
)
passed = sa.Table("treadle_passed", _schema, sa.Column("tree", sa.Text, primary_key=True))
control = sa.Table(
    "treadle_control",  # one row
    _schema,
    sa.Column("format", sa.Integer, nullable=False),
    *map(_text, ("paused", "held", "merger", "target")),
    *map(_count, ("last_number", "errors", "trips")),
    *(sa.Column(name, sa.Double, nullable=False, default=0) for name in ("held_until", "spent")),
    sa.Column("overspent", sa.Boolean, nullable=False, default=False),
)


class Database:
    def __init__(self, url: str | None, state_dir: Path) -> None:
        self.shared = url is not None
        if url is None:
            state_dir.mkdir(parents=True, exist_ok=True)
            if state_dir.name == ".treadle" and not (ignore := state_dir / ".gitignore").exists():
                ignore.write_text("*\n")
            self.name = str(state_dir / "factory.sqlite")
            self.url = sa.URL.create("sqlite", database=self.name)
            self._engine = sa.create_engine(self.url, connect_args={"timeout": 60, "isolation_level": None})
        else:
            try:
                self.url = sa.make_url(url).set(drivername="postgresql")
            except (ValueError, sa.exc.ArgumentError):
                raise SetupError("database must look like postgresql://USER@HOST:PORT/NAME") from None
            self.name = self.url.difference_update_query(["password"]).render_as_string()
            self._engine = sa.create_engine(
                self.url.set(drivername="postgresql+psycopg"),
                pool_pre_ping=True,
                connect_args={"connect_timeout": 10},
            )
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """One at a time, across all processes. Raises `StateError`."""
        try:
            with self._engine.begin() as db:
                if self.shared:
                    # A worker that freezes in here must not stop the others.
                    db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '15s'")
                    db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
                else:
                    db.exec_driver_sql("BEGIN IMMEDIATE")
                yield db
        except sa.exc.DBAPIError as error:
            raise self._failure(error) from error

    async def patiently(self, fn: Callable[[], T]) -> T:
        """Call `fn` in a thread, and again if the server is away for a while. Raises `StateError`."""
        deadline = time.monotonic() + (OUTAGE if self.shared else 0)
        while True:
            try:
                return await anyio.to_thread.run_sync(fn)
            except (StateError, sa.exc.DBAPIError) as error:
                if time.monotonic() >= deadline:
                    raise self._failure(error) if isinstance(error, sa.exc.DBAPIError) else error from None
            await anyio.sleep(0.5)

    def now(self, db: sa.Connection) -> float:
        """By the one clock that all workers share."""
        if self.shared:
            return float(db.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())
        return time.time()

    def close(self) -> None:
        self._engine.dispose()

    def _failure(self, error: sa.exc.DBAPIError) -> StateError:
        cause = " ".join(str(error.orig).split())
        return StateError(f"cannot use the factory's database, {self.name}: {cause}")

    def _prepare(self) -> None:
        with self.transaction() as db:
            if sa.inspect(db).has_table(control.name):
                if (found := db.execute(sa.select(control.c.format)).scalar_one()) > FORMAT:
                    raise SetupError(
                        f"{self.name} has format {found}, from a newer Treadle. This one reads format "
                        f"{FORMAT}: upgrade it. Nothing was changed."
                    )
                return
            _schema.create_all(db)
            db.execute(control.insert().values(format=FORMAT))
        if not self.shared:
            with suppress(sa.exc.OperationalError), self._engine.connect() as db:
                db.exec_driver_sql("PRAGMA journal_mode = WAL")  # only quicker, so a busy file may do without


def controls(db: sa.Connection) -> sa.Row[Any]:
    return db.execute(control.select()).one()
