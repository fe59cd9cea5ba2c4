"""The connection to the factory's database, in SQLite or PostgreSQL."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import anyio
import sqlalchemy as sa

from treadle import SetupError, TreadleError
from treadle_plugins.factory.disk import is_nearly_full
from treadle_plugins.factory.store import migrations, relocation
from treadle_plugins.factory.store.home import Home
from treadle_plugins.factory.store.schema import FORMAT

T = TypeVar("T")

_LOCK = int.from_bytes(b"treadle")


class StateError(TreadleError):
    """The factory's database cannot be used."""


class Database:
    """Owns a pool of connections. The first use makes the tables, or brings them up to date."""

    def __init__(self, url: str | None, home: Home) -> None:
        self.shared, self.home = url is not None, home
        self.patience = 0.0
        """Seconds for which `with_retry` waits for a server that is away."""
        self.reads_at_once = False
        """Whether it is certain that a read waits for no server and no writer."""
        self._is_open, self._opening = False, threading.Lock()
        if url is None:
            self.name = str(home.sqlite_file)
            self.url = sa.URL.create("sqlite", database=self.name)
            self.engine = relocation.sqlite_engine(home.sqlite_file)
        else:
            try:
                self.url = sa.make_url(url).set(drivername="postgresql")
            except (ValueError, sa.exc.ArgumentError):
                raise SetupError("database must look like postgresql://USER@HOST:PORT/NAME") from None
            self.name = self.url.difference_update_query(["password"]).render_as_string()
            # From a database in SQL_ASCII, the driver would give bytes for text.
            self.url = self.url.update_query_dict({"client_encoding": "utf8"})
            self.engine = sa.create_engine(
                self.url.set(drivername="postgresql+psycopg"),
                pool_pre_ping=True,
                connect_args={"connect_timeout": 10},
            )

    def open(self) -> None:
        """Raises `StateError` if the database is away, and `SetupError` if its format stands in the way."""
        with self._opening, self._translated():
            if self._is_open:
                return
            if not self.shared:
                relocation.settle(self.home)
            with self._connection(writes=False) as db:
                found = migrations.format_of(db, self.name)
            if found != FORMAT:
                with self._connection(writes=True) as db:
                    migrations.upgrade(db, self.name, self.home)
            if not self.shared:
                # It lets readers and a writer work at once. A file that is busy now gets it the next time.
                with suppress(sa.exc.OperationalError), self.engine.connect() as db:
                    self.reads_at_once = db.exec_driver_sql("PRAGMA journal_mode = WAL").scalar() == "wal"
            self._is_open = True

    def is_current(self) -> bool:
        """Whether `open` would find nothing to make or to upgrade. Raises as that does."""
        if not (self.shared or self.home.sqlite_file.exists()):
            return False
        with self._translated(), self._connection(writes=False) as db:
            return migrations.format_of(db, self.name) == FORMAT

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction, one at a time across all processes. Raises `StateError`."""
        self.open()
        with self._translated(), self._connection(writes=True) as db:
            yield db

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A snapshot, which waits for no writer and holds none up. Raises `StateError`."""
        self.open()
        with self._translated(), self._connection(writes=False) as db:
            yield db

    async def with_retry(self, fn: Callable[[], T]) -> T:
        """Call `fn` in a thread, and again while the server is away. Raises `StateError`."""
        deadline = time.monotonic() + (self.patience if self.shared else 0)
        while True:
            try:
                with self._translated():
                    return await anyio.to_thread.run_sync(fn)
            except StateError:
                if time.monotonic() >= deadline:
                    raise
            await anyio.sleep(0.5)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _connection(self, *, writes: bool) -> Iterator[sa.Connection]:
        with self.engine.begin() as db:
            if not self.shared:
                db.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
            elif writes:
                # A worker that freezes in here must not stop the others.
                db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '15s'")
                db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
            else:
                db.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield db

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            cause = " ".join(str(error.orig).split())
            raise StateError(
                f"cannot use the factory's database, {self.name}: {cause}{self._advice()}"
            ) from error

    def _advice(self) -> str:
        """SQLite may report a full disk as a mere I/O error, and agents can fill this one."""
        cache = self.home.state_dir / "cache"
        with suppress(OSError):
            if not self.shared and is_nearly_full(self.home.folder) and any(cache.iterdir()):
                return f". The disk is nearly full. You may delete the slots' shared cache, {cache}."
        return ""
