"""Takes state of format 2 to format 3, which adds the columns for pull requests."""

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from treadle import SetupError
from treadle_plugins.factory.store import workers
from treadle_plugins.factory.store.home import Home, locked
from treadle_plugins.factory.store.schema import control, tasks

_NEW_COLUMNS = ("link", "summary", "pushed", "concerns", "handled")


def upgrade(db: sa.Connection, home: Home) -> None:
    _refuse_live_workers(db, home)
    for name in _NEW_COLUMNS:
        column = CreateColumn(tasks.c[name]).compile(dialect=db.dialect)
        db.exec_driver_sql(f"ALTER TABLE {tasks.name} ADD COLUMN {column}")
    for index in tasks.indexes:
        index.create(db, checkfirst=True)
    db.execute(control.update().values(format=3))


def _refuse_live_workers(db: sa.Connection, home: Home) -> None:
    """A lock says whether this checkout's worker lives. Of any other, only its heartbeat is known."""
    others = [worker for worker in workers.living(db) if not workers.works_at(db, worker, home.name)]
    with locked(home.lock_file) as is_free:
        if others or not is_free:
            raise SetupError(
                "the factory's state must be upgraded, and a worker of an older Treadle still runs on it. "
                "Stop that worker first. If it was killed, wait for its `takeover` seconds to pass. "
                "Nothing was changed."
            )
