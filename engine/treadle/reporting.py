"""How a plugin words and judges its own records, for `treadle log` and `treadle report`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

from treadle._errors import SetupError

__all__ = ["Block", "Item", "Lead", "Record", "Reporter", "Section", "Summary", "Tone", "parse_since"]

Record = dict[str, Any]
Tone = Literal["plain", "quiet", "good", "warn", "bad"]

_AGO = re.compile(r"(\d+(?:\.\d+)?) *(m|min|h|d)", re.IGNORECASE)
_UNITS = {"m": "minutes", "min": "minutes", "h": "hours", "d": "days"}


class Summary(NamedTuple):
    """A record in a line. Its text may be an agent's: whoever shows it makes it safe."""

    head: str
    tone: Tone = "plain"
    body: str = ""
    """Lines that are worth showing beneath the head."""


@dataclass(frozen=True)
class Block:
    heading: str
    text: str
    is_diff: bool = False


@dataclass(frozen=True, kw_only=True)
class Item:
    id: str
    title: str
    state: str = ""
    tone: Tone = "plain"
    facts: str = ""
    """A few words at the end of its line."""
    note: str = ""
    """Shown beneath its line."""
    blocks: Sequence[Block] = ()
    """Shown once it is unfolded."""


@dataclass(frozen=True, kw_only=True)
class Section:
    title: str
    items: Sequence[Item]
    count: int
    """Of all its items, of which some may be left out."""


@dataclass(frozen=True, kw_only=True)
class Lead:
    """What a report begins with."""

    title: str
    counts: Mapping[str, tuple[int, Tone]]
    note: str = ""
    sections: Sequence[Section] = ()


class Reporter:
    """Name a subclass in the entry point group `treadle.reporters`, under your plugin's name.

    A report calls `read` for each record, then `lead` once, and then `is_settled`.
    """

    def summarize(self, record: Record) -> Summary | None:
        """For a record of your plugin's. With None, its fields are listed."""
        return None

    def read(self, record: Record) -> None:
        """Gets every plugin's records, also those from before `--since`."""

    def lead(self, log: Path, since: datetime | None) -> Lead | None:
        return None

    def is_settled(self, record: Record) -> bool:
        """Whether the trouble that a record of any plugin's tells of needs no look any more."""
        return False


def parse_since(text: str) -> datetime:
    """A time ago, such as `12h`, or an ISO time, which is local unless it has a zone. Raises `SetupError`."""
    try:
        if ago := _AGO.fullmatch(text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2].lower()]: float(ago[1])})
        return datetime.fromisoformat(text.strip()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SetupError(
            f"{text[:80]!r} is not a time. Give one ago, as in 90m, 12h or 3d, or as in 2026-01-31T18:00."
        ) from None
