"""The figures at the top of the report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treadle._cli.records import FAILURES, Record
from treadle._cli.report.timeline import Kind, Timeline, number
from treadle._cli.summary import TOKENS, TONES, duration
from treadle._text import printable
from treadle.reporting import Lead


class Card(NamedTuple):
    title: str
    figure: str
    parts: Sequence[tuple[str, str, str]]
    """Each a label, a value and a tone."""


class Totals:
    def __init__(self) -> None:
        self._outcomes: Counter[str] = Counter()
        self._gates: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._usages: list[Record] = []
        # A turn's total replaces its steps, so these count only for a turn that never ends.
        self._steps: defaultdict[str, list[Record]] = defaultdict(list)

    def add(self, record: Record) -> None:
        agent, usage = str(record.get("agentId")), record.get("usage")
        usages = [usage] if isinstance(usage, dict) else []
        match record["plugin"], record["check"]:
            case "engine", "turn.step":
                self._steps[agent] += usages
            case "engine", "turn.complete":
                self._outcomes[str(record.get("outcome"))] += 1
                self._steps.pop(agent, None)
                self._usages += usages
            case "engine", "tool.call":
                self._counts.update(calls=1, unasked=record.get("guarded") is False)
            case "engine", "tool.result" if record.get("deny") is not None:
                self._counts["denied"] += 1
            case "engine", "tool.result" if record.get("isError"):
                self._counts["failed"] += 1
            case "engine", check if check in FAILURES:
                self._counts["errors"] += 1
            case "gate", "gate-end":
                self._gates[str(record.get("result"))] += 1

    def cards(self, timeline: Timeline) -> Iterator[Card]:
        unfinished = sum(len(turn.records) == 1 for turn in timeline.spans("turn"))
        yield _tally("Turns", self._outcomes + Counter(unfinished=unfinished))
        troubles = (
            ("denied", "denied", "bad"),
            ("failed", "failed", "warn"),
            ("unasked", "ran unasked", "warn"),
            ("errors", "errors in plugins or the engine", "bad"),
        )
        yield Card(
            "Tool calls",
            f"{self._counts['calls']:,}",
            [(label, f"{self._counts[key]:,}", tone) for key, label, tone in troubles if self._counts[key]],
        )
        if self._gates:
            yield _tally("Gate runs", self._gates)
        yield _time(timeline)
        yield from _spending([*self._usages, *(usage for steps in self._steps.values() for usage in steps)])


def card_of(lead: Lead) -> Card:
    parts = [(printable(name), f"{n:,}", tone) for name, (n, tone) in lead.counts.items()]
    return Card(lead.title, f"{sum(n for n, _ in lead.counts.values()):,}", parts)


def _tally(title: str, counts: Counter[str]) -> Card:
    parts = [(name, f"{n:,}", TONES.get(name, "bad")) for name, n in counts.most_common()]
    return Card(title, f"{counts.total():,}", parts)


def _time(timeline: Timeline) -> Card:
    kinds: dict[str, Kind] = {"in turns": "turn", "in tools": "tool", "in gates": "gate", "waiting": "wait"}
    sums = {
        label: sum(span.end - span.start for span in timeline.spans(kind)) for label, kind in kinds.items()
    }
    parts = [(label, duration(ms / 1000), "plain") for label, ms in sums.items() if ms]
    return Card("Time", duration(timeline.length / 1000), parts)


def _spending(usages: list[Record]) -> Iterator[Card]:
    tokens = {name: round(sum(number(usage.get(name)) for usage in usages)) for name in TOKENS}
    parts = [
        (name.removesuffix("_tokens").replace("_", " "), f"{n:,}", "plain") for name, n in tokens.items()
    ]
    yield Card("Tokens", f"{sum(tokens.values()):,}", parts)
    costs = [number(usage["cost"]) for usage in usages if usage.get("cost") is not None]
    unpriced = any(usage.get("cost") is None and any(map(usage.get, TOKENS)) for usage in usages)
    figure = f"${sum(costs):,.{4 if 0 < sum(costs) < 0.1 else 2}f}" if costs else "unknown"
    yield Card(
        "Cost", figure, [("at least: some tokens have no price", "", "warn")] * bool(costs and unpriced)
    )
