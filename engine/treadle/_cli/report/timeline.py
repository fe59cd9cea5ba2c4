"""Records, laid out as spans on lanes."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate, chain
from typing import Any, Literal

from treadle._cli.records import Record, tasks_of
from treadle._cli.summary import summarize
from treadle.reporting import Tone

Kind = Literal["turn", "tool", "gate", "wait", "mark"]
_HEAD = 140

# These are looked up by the record that opens a span, and by the record that closes it.
_OPENS: dict[tuple[str, str], Kind] = {
    ("engine", "turn.start"): "turn",
    ("engine", "tool.call"): "tool",
    ("gate", "gate-start"): "gate",
}
_CLOSES: dict[tuple[str, str], Kind] = {
    ("engine", "turn.complete"): "turn",
    ("engine", "tool.result"): "tool",
    ("gate", "gate-end"): "gate",
}


@dataclass(slots=True)
class Span:
    """Times are milliseconds on the timeline's axis."""

    start: int
    end: int
    kind: Kind
    tone: Tone
    title: str
    records: list[int]
    """By their place in the log."""
    trouble: Record | None = None
    """The record that tells of what went wrong, or the start of a turn that has not ended."""


@dataclass
class Lane:
    name: str
    is_agent: bool
    about: str = ""
    outcome: str = ""
    last: int = 0
    spans: list[Span] = field(default_factory=list)
    open: dict[tuple[Kind, str], list[Span]] = field(default_factory=dict)


class Timeline:
    """Its axis counts only the time in which a session ran, so a log of many days has no empty nights."""

    def __init__(self) -> None:
        self.lanes: dict[tuple[bool, str], Lane] = {}
        self.sessions: list[tuple[int, int]] = []
        """Where each starts on the axis, and when that was, in milliseconds since the epoch."""
        self.length = 0
        # The silence before each session stays on the axis until `finish` takes it out.
        self._gaps: list[int] = []

    def add(self, place: int, record: Record) -> None:
        name = record["plugin"], record["check"]
        now = self._position(record["at"], restart=name == ("engine", "engine.start"))
        lane = self._lane(record)
        head, tone, _ = summarize(record)
        title, call = " ".join(head[:_HEAD].split()), str(record.get("callId"))
        if name in _CLOSES and (waiting := lane.open.get((_CLOSES[name], call))):
            self._close(lane, waiting.pop(), place, record, now, tone, title)
        elif name in _OPENS:
            if _OPENS[name] == "turn":
                _cut_short(lane)
                if lane.outcome:
                    lane.spans.append(Span(lane.last, now, "wait", "plain", "idle between turns", []))
            unended = record if _OPENS[name] == "turn" else None
            lane.spans.append(Span(now, now, _OPENS[name], tone, title, [place], unended))
            lane.open.setdefault((_OPENS[name], call), []).append(lane.spans[-1])
        else:
            title = f"{record['check']} {title}".strip()
            lane.spans.append(Span(now, now, "mark", tone, title, [place], record if tone == "bad" else None))
        if name == ("engine", "turn.complete"):
            lane.outcome = str(record.get("outcome"))
        elif name == ("engine", "spawn.error"):
            lane.outcome = "never started"
        elif name == ("engine", "agent.spawn") and not record.get("resume"):
            lane.outcome = "" if record.get("deny") is None else "denied"
            lane.about = _about(record)
        if name != ("engine", "agent.spawn") and name != ("engine", "session.send"):
            lane.last = now

    def finish(self) -> None:
        for lane in self.lanes.values():
            _cut_short(lane)
            lane.spans.sort(key=lambda span: span.start)
        self._close_gaps()

    def spans(self, kind: Kind) -> Iterator[Span]:
        return (span for lane in self.lanes.values() for span in lane.spans if span.kind == kind)

    def _close_gaps(self) -> None:
        """But not one that a span crosses: there a session started while another was at work."""
        starts = [start for start, _ in self.sessions]
        spans = [span for lane in self.lanes.values() for span in lane.spans]
        for span in spans:
            for crossed in range(bisect_right(starts, span.start), bisect_right(starts, span.end)):
                self._gaps[crossed] = 0
        shifts = [0, *accumulate(self._gaps)]
        for span in spans:
            shift = shifts[bisect_right(starts, span.start)]
            span.start, span.end = span.start - shift, span.end - shift
        self.sessions = [(start - shifts[n], wall) for n, (start, wall) in enumerate(self.sessions, 1)]
        self.length -= shifts[-1]

    def _position(self, at: str, *, restart: bool) -> int:
        try:
            when = datetime.fromisoformat(at)
        except ValueError:
            return self.length
        wall = round(when.replace(tzinfo=when.tzinfo or UTC).timestamp() * 1000)
        if restart or not self.sessions:
            start, started = self.sessions[-1] if self.sessions else (0, wall)
            self._gaps.append(max(start + wall - started - self.length, 0))
            self.sessions.append((self.length + self._gaps[-1], wall))
        start, started = self.sessions[-1]
        now = start + max(wall - started, 0)
        self.length = max(self.length, now)
        return now

    def _lane(self, record: Record) -> Lane:
        """An agent's, or for a record about none, its plugin's."""
        agent = record.get("agentId")
        key = (True, str(agent)) if agent else (False, record["plugin"])
        if key not in self.lanes:
            self.lanes[key] = Lane(name=key[1], is_agent=key[0], about=_about(record) if agent else "")
        return self.lanes[key]

    def _close(
        self, lane: Lane, span: Span, place: int, record: Record, now: int, tone: Tone, title: str
    ) -> None:
        span.end = max(now, span.start)
        span.records.append(place)
        if span.kind != "tool":
            span.tone, span.title = tone, f"{span.kind}: {title}"
        elif record.get("deny") is not None:
            span.tone, span.title = "bad", f"denied: {span.title}"
        elif record.get("isError"):
            span.tone, span.title = "warn", f"failed: {span.title}"
        span.trouble = record if span.tone == "bad" else None
        if waited := round(number(record.get("waitSecs")) * 1000):
            began = max(span.start - waited, 0)
            lane.spans.append(Span(began, span.start, "wait", "warn", "in the gate's queue", [place]))


def number(value: Any) -> float:
    """`value` if it can be a count or a duration, else 0."""
    return value if type(value) in (int, float) and 0 <= value < 1e18 else 0


def _about(record: Record) -> str:
    spawn = record if record["check"] == "agent.spawn" else {}
    words = (spawn.get("description") or spawn.get("type"), *tasks_of(record))
    return " · ".join(dict.fromkeys(str(word)[:_HEAD] for word in words if word))


def _cut_short(lane: Lane) -> None:
    """What has no closing record was killed or is still going. It is drawn as far as the log knows."""
    for span in chain.from_iterable(lane.open.values()):
        # Only a plugin's lane goes on into later sessions.
        if lane.is_agent:
            span.end = max(lane.last, span.start)
        span.tone, span.title = "warn", f"unfinished {span.kind}: {span.title}"
        if span.kind == "turn":
            lane.outcome = "unfinished"
    lane.open.clear()
