"""Records, for a person at a terminal."""

import os
import sys
from typing import TextIO

from treadle._cli.records import Record, tasks_of
from treadle._cli.summary import summarize
from treadle._text import printable

_COLORS = {"plain": "0", "quiet": "2", "good": "32", "warn": "33", "bad": "31"}
_AGENT_COLORS = ("36", "35", "34", "96", "95", "94")
_MAX_HEAD_CHARACTERS = 160
_MAX_BODY_LINES = 12
_MAX_LINE_CHARACTERS = 1000


class Trace:
    """Only a record starts at the left edge, so no text inside one can pass for another."""

    def __init__(self, out: TextIO | None = None) -> None:
        self._out = out or sys.stdout
        self._color = self._out.isatty() and not os.environ.get("NO_COLOR") and os.getenv("TERM") != "dumb"
        self._day = ""
        # The column starts as wide as an agent's id, and grows to fit the tasks.
        self._width = 11

    def show(self, record: Record) -> None:
        self._out.write(self.format(record))
        self._out.flush()

    def format(self, record: Record) -> str:
        head, tone, body = summarize(record)
        day, _, time = _line(record["at"], 30).partition("T")
        agent = str(record.get("agentId") or "")
        who = _line(" ".join([agent, *tasks_of(record)]) if agent else "", 40)
        self._width = max(self._width, len(who))
        plugin, check = record["plugin"], record["check"]
        what = check if plugin == "engine" or check.startswith(f"{plugin}-") else f"{plugin} {check}"
        columns = (
            self._paint(time.removesuffix("Z"), "2"),
            self._paint(who.ljust(self._width), _AGENT_COLORS[sum(map(ord, agent)) % len(_AGENT_COLORS)]),
            self._paint(f"{_line(what, 60):13}", _COLORS[tone]),
            self._paint(_line(head, _MAX_HEAD_CHARACTERS), _COLORS[tone]),
        )
        lines = ["  ".join(columns).rstrip(), *(f"{'':14}| {line}".rstrip() for line in _lines(body))]
        if day != self._day:
            self._day = day
            lines.insert(0, self._paint(f"{day} (UTC)", "1"))
        return "\n".join(lines) + "\n"

    def _paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self._color else text


def _line(text: str, limit: int) -> str:
    return _cut(" ".join(text[: 4 * limit].split()), limit)


def _cut(text: str, limit: int) -> str:
    return printable(text if len(text) <= limit else text[:limit] + "...")


def _lines(body: str) -> list[str]:
    lines = body.strip("\n").splitlines()
    # A traceback or a test run says the most at its end.
    if len(lines) > _MAX_BODY_LINES:
        lines[2 : 3 - _MAX_BODY_LINES] = [f"[{len(lines) - _MAX_BODY_LINES + 1} more lines]"]
    return [_cut(line, _MAX_LINE_CHARACTERS) for line in lines]
