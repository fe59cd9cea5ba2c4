"""The installed plugins' reporters. One that is broken is named, and costs only its own part."""

import sys
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from treadle._text import printable
from treadle.reporting import Lead, Record, Reporter

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

T = TypeVar("T")


@cache
def reporter_of(plugin: str) -> Reporter:
    """For wording records, which needs no state."""
    return Reporter() if plugin == "engine" or plugin not in _installed().names else _load(plugin)


class Reporters:
    """Owns a fresh one of each, for one report."""

    def __init__(self) -> None:
        self._working = {name: _load(name) for name in sorted(_installed().names)}

    def read(self, record: Record) -> None:
        self._ask_each(lambda reporter: reporter.read(record))

    def leads(self, log: Path, since: datetime | None) -> list[Lead]:
        return [lead for lead in self._ask_each(lambda reporter: reporter.lead(log, since)) if lead]

    def is_settled(self, record: Record) -> bool:
        return any(self._ask_each(lambda reporter: reporter.is_settled(record)))

    def _ask_each(self, question: Callable[[Reporter], T]) -> list[T]:
        answers = []
        for name, reporter in [*self._working.items()]:
            try:
                answers.append(question(reporter))
            except Exception as error:
                _warn(name, error)
                del self._working[name]
        return answers


@cache
def _installed() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group="treadle.reporters")


def _load(plugin: str) -> Reporter:
    try:
        reporter: Reporter = _installed()[plugin].load()()
    except Exception as error:
        _warn(plugin, error)
        return Reporter()
    return reporter


def _warn(plugin: str, error: Exception) -> None:
    print(printable(f"treadle: the reporter of {plugin} failed, and is left out: {error!r}"), file=sys.stderr)
