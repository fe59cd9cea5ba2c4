"""Moves a SQLite queue from `.treadle`, where format 1 kept it, to its home.

The old file is upgraded where it is, then copied, and then emptied. Each step is atomic, and the next start
goes on after any of them. The emptied file keeps its format, so an older Treadle refuses to use it.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from treadle import SetupError
from treadle_plugins.factory.store import migrations
from treadle_plugins.factory.store.home import Home, locked
from treadle_plugins.factory.store.schema import control, tasks


def sqlite_engine(path: Path) -> sa.Engine:
    url = sa.URL.create("sqlite", database=str(path))
    return sa.create_engine(url, connect_args={"timeout": 60, "isolation_level": None})


def settle(home: Home) -> None:
    home.folder.mkdir(parents=True, exist_ok=True)
    old, new = home.state_dir / home.sqlite_file.name, home.sqlite_file
    if old == new or not old.exists():
        return
    with _transaction(old, "BEGIN") as db:
        migrations.format_of(db, str(old))
        if not sa.inspect(db).has_table(tasks.name):
            return
    with locked(home.folder / "relocation", wait=True):
        with _transaction(old, "BEGIN IMMEDIATE") as db:
            if not sa.inspect(db).has_table(tasks.name):  # Another process has moved it meanwhile.
                return
            is_second_queue = new.exists() and migrations.format_of(db, str(old)) == 1
            if is_second_queue and db.scalar(sa.select(sa.func.count()).select_from(tasks)):
                raise SetupError(
                    f"there are two queues: {new}, and {old}, which an older Treadle has made since. "
                    "Move away the one that you don't want. Nothing was changed."
                )
            migrations.upgrade(db, str(old), home)
        if not new.exists():
            _copy(old, new)
        with _transaction(old, "BEGIN IMMEDIATE") as db:
            for name in set(sa.inspect(db).get_table_names()) - {control.name}:
                sa.Table(name, sa.MetaData()).drop(db)


@contextmanager
def _transaction(path: Path, begin: str) -> Iterator[sa.Connection]:
    engine = sqlite_engine(path)
    try:
        with engine.begin() as db:
            db.exec_driver_sql(begin)
            yield db
    finally:
        engine.dispose()


def _copy(old: Path, new: Path) -> None:
    draft = new.with_suffix(".draft")
    for leftover in draft.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    with closing(sqlite3.connect(old)) as source, closing(sqlite3.connect(draft)) as copy:
        source.backup(copy)
    draft.replace(new)
