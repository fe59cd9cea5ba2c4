"""crontab(5) expressions.

APScheduler does the calendar arithmetic, on the wall's time. Its own crontab parser numbers the weekdays
from Monday, and wants both day fields to match, so the fields are expanded here.
"""

import calendar
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from apscheduler.triggers.cron import CronTrigger

_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ITEM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([1-9]\d*))?", re.ASCII)


class Cron:
    def __init__(self, expr: str, tz: str) -> None:
        try:
            self._zone = ZoneInfo(tz)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"unknown time zone {tz!r}: use a name such as 'Europe/Berlin'") from None
        try:
            self._parse(_NICKNAMES.get(expr.strip(), expr).lower().split())
        except ValueError as error:
            raise ValueError(f"bad cron expression {expr!r}: {error}") from None

    def after(self, now: datetime) -> datetime:
        """The first time later than `now` at which it fires."""
        near = [(now + timedelta(days=n)).astimezone(self._zone).utcoffset() or timedelta() for n in (-1, 1)]
        # Around a change of the clocks, wall times are out of order.
        shift = abs(near[0] - near[1])
        wall = now.astimezone(self._zone).replace(tzinfo=UTC) - shift
        found: list[datetime] = []
        limit = None
        while limit is None or wall < limit:
            start = wall + timedelta(microseconds=1)
            wall = min(trigger.get_next_fire_time(None, start) for trigger in self._triggers)
            found += [instant for instant in self._instants(wall) if instant > now]
            if found and limit is None:
                limit = wall + shift
        return min(found)

    def _instants(self, wall: datetime) -> Iterator[datetime]:
        """A fixed time fires once, also when it is skipped or repeated. A wildcard follows elapsed time."""
        for fold in (0,) if self._fixed else (0, 1):
            instant = wall.replace(tzinfo=self._zone, fold=fold).astimezone(UTC)
            if self._fixed or instant.astimezone(self._zone).replace(tzinfo=UTC) == wall:
                yield instant

    def _parse(self, fields: list[str]) -> None:
        if len(fields) != 5:
            raise ValueError("it needs five fields: minute, hour, day, month and weekday")
        minute, hour, day, month, weekday = fields
        self._fixed = not hour.startswith("*")
        days, months = _expand(day, "day", 1, 31), _expand(month, "month", 1, 12, _MONTHS)
        always = {
            "minute": _join(_expand(minute, "minute", 0, 59)),
            "hour": _join(_expand(hour, "hour", 0, 23)),
            "month": _join(months),
        }
        by_day = {"day": _join(days)}
        by_weekday = {"day_of_week": _join({(n - 1) % 7 for n in _expand(weekday, "weekday", 0, 7, _DAYS)})}
        day_exists = any(min(days) <= calendar.monthrange(2000, n)[1] for n in months)
        if day.startswith("*") or weekday.startswith("*"):
            if not day_exists:
                raise ValueError("that day never comes")
            rules = [by_day | by_weekday]
        else:
            rules = [by_day, by_weekday] if day_exists else [by_weekday]
        self._triggers = [CronTrigger(timezone=UTC, **always, **rule) for rule in rules]


def _expand(field: str, what: str, low: int, high: int, names: tuple[str, ...] = ()) -> set[int]:
    def number(word: str) -> int:
        if word in names:
            return low + names.index(word)
        if word.isdigit() and low <= int(word) <= high:
            return int(word)
        raise ValueError(f"the {what} must be from {low} to {high}, not {word!r}")

    values: set[int] = set()
    for item in field.split(","):
        if not (parts := _ITEM.fullmatch(item)):
            raise ValueError(f"cannot read the {what} {item!r}")
        start, end, step = parts.groups()
        first = number(start) if start else low
        last = number(end) if end else high if step or not start else first
        # Sunday may also end a range, as in "fri-sun".
        if names is _DAYS and last == 0 < first:
            last = 7
        if first > last:
            raise ValueError(f"the range {item!r} runs backwards")
        values.update(range(first, last + 1, int(step or 1)))
    return values


def _join(values: set[int]) -> str:
    return ",".join(map(str, sorted(values)))
