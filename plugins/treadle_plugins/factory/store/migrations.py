"""Brings a database to the current format, in the caller's one transaction."""

from collections.abc import Callable

import sqlalchemy as sa

from treadle import SetupError
from treadle_plugins.factory.store import format_1, format_2
from treadle_plugins.factory.store.home import Home
from treadle_plugins.factory.store.schema import FORMAT, control, metadata

_STEPS: dict[int, Callable[[sa.Connection, Home], None]] = {1: format_1.upgrade, 2: format_2.upgrade}
"""Each takes a database of that format to a later one, and stores the new number."""


def format_of(db: sa.Connection, name: str) -> int | None:
    """None for an empty database. Raises `SetupError` for a format that is newer than ours."""
    if not sa.inspect(db).has_table(control.name):
        return None
    found: int = db.execute(sa.select(control.c.format)).scalar_one()
    if found > FORMAT:
        raise SetupError(
            f"{name} has format {found}, from a newer Treadle. This one reads format {FORMAT}: upgrade it. "
            "Nothing was changed."
        )
    return found


def upgrade(db: sa.Connection, name: str, home: Home) -> None:
    while (found := format_of(db, name)) != FORMAT:
        if found is None:
            metadata.create_all(db)
            db.execute(control.insert().values(format=FORMAT))
        else:
            _STEPS[found](db, home)
