"""The factory's tables. A change here needs a new `FORMAT`, and a step in `migrations`."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from treadle_plugins.factory.tasks.drafts import storable
from treadle_plugins.factory.tasks.model import Note, PendingCall, Pushed, State
from treadle_plugins.factory.tasks.reasons import Reason

FORMAT = 3


class _Text(sa.TypeDecorator[str]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


class _State(sa.TypeDecorator[State]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: State | None, dialect: sa.Dialect) -> str | None:
        return value and str(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> State | None:
        return State(value) if value else None


class _Json(sa.TypeDecorator[Any]):
    """A dataclass, or a tuple of values that `make` builds. The `empty` value is stored as NULL."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, make: Callable[[Any], object], empty: tuple[()] | None) -> None:
        super().__init__()
        self.make, self.empty = make, empty

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return json.dumps(value, default=asdict) if value else None

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        if value is None:
            return self.empty
        found = json.loads(value)
        return tuple(map(self.make, found)) if isinstance(found, list) else self.make(found)


_REASON = _Json(lambda fields: Reason(**fields), None)
_NAMES = _Json(str, ())


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer, nullable=False, default=0)


def _number(name: str) -> sa.Column[float]:
    return sa.Column(name, sa.Double, nullable=False, default=0)


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, default=False)


def _text(name: str) -> sa.Column[str]:
    return sa.Column(name, _Text, nullable=False, default="")


def _optional_text(name: str) -> sa.Column[str]:
    return sa.Column(name, _Text)


def _index_of_rows_with(table: str, column: str) -> sa.Index:
    """Few rows have a value there, so finding them never walks past a finished task."""
    has_value = sa.text(f"{column} IS NOT NULL")
    return sa.Index(f"{table}_by_{column}", column, sqlite_where=has_value, postgresql_where=has_value)


metadata = sa.MetaData()
tasks = sa.Table(
    "treadle_tasks",  # It has a column for each field of `Task`.
    metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("id", _Text, nullable=False, unique=True),
    sa.Column("state", _State, nullable=False),
    *map(_text, ("text", "last_words", "progress")),
    *map(_optional_text, ("first_text", "model", "backend", "conversation", "job", "worker")),
    *map(_optional_text, ("ref", "base", "work", "approved", "commit")),
    *map(_count, ("priority", "notes_read", "attempts", "failures", "conflicts", "errors")),
    *map(_count, ("undecided", "flakes")),
    *map(_number, ("since", "not_before")),
    *map(_flag, ("review", "gate_first")),
    sa.Column("cost", sa.Double),
    sa.Column("reason", _REASON),
    sa.Column("feedback", _REASON),
    sa.Column("labels", _NAMES),
    sa.Column("contested", _NAMES),
    sa.Column("notes", _Json(lambda fields: Note(**fields), ())),
    sa.Column("calls", _Json(lambda fields: PendingCall(**fields), ())),
    _optional_text("link"),
    sa.Column("summary", _Text, nullable=False, server_default=""),
    sa.Column("pushed", _Json(lambda fields: Pushed(**fields), None)),
    sa.Column("concerns", _NAMES),
    sa.Column("handled", _NAMES),
    sa.Index("treadle_tasks_in_order", "state", sa.text("priority DESC"), "errors", "seq"),
    sa.Index("treadle_tasks_by_age", "state", "since", "cost"),  # With `cost`, the totals read no row.
    _index_of_rows_with("treadle_tasks", "job"),
    _index_of_rows_with("treadle_tasks", "contested"),
)
needs = sa.Table(
    "treadle_needs",
    metadata,
    sa.Column("task", sa.Text, primary_key=True),
    sa.Column("needed", sa.Text, primary_key=True),
)
history = sa.Table(
    "treadle_history",  # It has a column for each field of `Entry`.
    metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    _number("at"),
    *map(_text, ("task_id", "what", "by", "text")),
    sa.Column("state", _State),
    sa.Column("previous", _State),
    sa.Column("reason", _REASON),
    _optional_text("commit"),
    sa.Column("due", sa.Double),
    sa.Column("owed", _Json(tuple, None)),
    _count("tries"),
    sa.Index("treadle_history_by_task", "task_id", "seq"),
    _index_of_rows_with("treadle_history", "due"),
)
holds = sa.Table(
    "treadle_holds",
    metadata,
    sa.Column("backend", _Text, primary_key=True),
    sa.Column("reason", _REASON),
    _number("until"),
    *map(_count, ("errors", "trips")),
)
workers = sa.Table(
    "treadle_workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _text("home"),
    sa.Column("trouble", _REASON),
    _number("alive_until"),
)
passed = sa.Table("treadle_passed", metadata, sa.Column("tree", sa.Text, primary_key=True))
control = sa.Table(
    "treadle_control",  # It has one row. Every version reads `format` first, so that column never changes.
    metadata,
    sa.Column("format", sa.Integer, nullable=False),
    # It grows with each change that may give a loop something to do, so an idle loop reads nothing else.
    sa.Column("revision", sa.BigInteger, nullable=False, default=0),
    sa.Column("paused", _REASON),
    *map(_text, ("target", "backend")),
    *map(_count, ("last_number", "flakes")),
    _count("last_of_format_1"),  # The tasks up to this `seq` were imported under the ids of that format.
    _number("spent"),
    _flag("overspent"),
)
