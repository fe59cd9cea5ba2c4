"""The report as one HTML file."""

import base64
import hashlib
import json
import os
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from string import Template
from typing import Any

from treadle._cli.records import Reader
from treadle._cli.report.timeline import Timeline
from treadle._cli.report.totals import Totals, card_of
from treadle._cli.report.troubles import worth_a_look
from treadle._cli.reporters import Reporters
from treadle._errors import SetupError
from treadle._text import printable

LOG_LIMIT = 1 << 30
RECORD_LIMIT = 500_000
_SMALL_LOG = 32 << 20
_MAX_VALUE_CHARACTERS = 20_000
_TEXT_OF_LARGE_LOG = 400
_encode = json.JSONEncoder(ensure_ascii=False).encode


def write(log: Path, out: Path, since: datetime | None) -> None:
    if out.exists() and out.samefile(log):
        raise SetupError(f"{out} is the log itself. Name another file for the report.")
    if not out.parent.is_dir() or out.is_dir():
        raise SetupError(f"cannot write {out}: name a file in a folder that exists")
    page = _page(_gather(log, since))
    # The page is as private as the log that it quotes.
    with open(out, "w", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(page)


def _gather(log: Path, since: datetime | None) -> dict[str, Any]:
    size = log.stat().st_size
    if size > LOG_LIMIT and since is None:
        raise _too_large(log, f"{LOG_LIMIT >> 30} GB")
    limit = _MAX_VALUE_CHARACTERS if size <= _SMALL_LOG else _TEXT_OF_LARGE_LOG
    reader, timeline, totals = Reader(log), Timeline(), Totals()
    reporters, is_empty = Reporters(), True
    # The log's times are all spelt alike, so they can be compared as text.
    start = since.isoformat(timespec="milliseconds") if since else ""
    records: list[dict[str, str]] = []
    for record in reader:
        reporters.read(record)
        is_empty = False
        if record["at"] < start:
            continue
        if (place := len(records)) == RECORD_LIMIT:
            raise _too_large(log, f"{RECORD_LIMIT:,} records")
        timeline.add(place, record)
        totals.add(record)
        records.append(
            {name: printable(_text(value, limit)) for name, value in record.items() if value is not None}
        )
    if is_empty:
        raise SetupError(f"{log} is empty: there is nothing to report")
    leads = reporters.leads(log, since)
    if not (records or leads):
        raise SetupError(f"{log} has no records since {since:%Y-%m-%d %H:%M} UTC")
    timeline.finish()
    return {
        "leads": [_made_printable(asdict(lead)) for lead in leads],
        "cards": [*map(card_of, leads), *(totals.cards(timeline) if records else ())],
        "troubles": [*worth_a_look(timeline, reporters.is_settled)],
        "since": start,
        "damaged": reader.damaged,
        "length": timeline.length,
        "sessions": timeline.sessions or [(0, 0)],
        "lanes": [
            {
                "name": lane.name,
                "isAgent": lane.is_agent,
                "about": printable(lane.about),
                "outcome": lane.outcome,
                "spans": [
                    (s.start, s.end, s.kind, s.tone, printable(s.title), s.records) for s in lane.spans
                ],
            }
            for lane in sorted(timeline.lanes.values(), key=lambda lane: lane.is_agent)
        ],
        "records": records,
    }


def _made_printable(value: object) -> object:
    if isinstance(value, dict):
        return {name: _made_printable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_made_printable, value)]
    return printable(value) if isinstance(value, str) else value


def _text(value: object, limit: int) -> str:
    """Spelt here, because JavaScript would round a long integer."""
    if isinstance(value, dict):
        text = "\n".join(f"{name}: {_plain(item)}" for name, item in value.items())
    else:
        text = _plain(value)
    if len(text) <= limit:
        return text
    return (
        f"{text[: limit // 2]}\n[{len(text) - limit:,} more characters are in the log]\n{text[-limit // 2 :]}"
    )


def _plain(value: object) -> str:
    return str(value) if type(value) in (str, int, float) else _encode(value)


def _too_large(log: Path, limit: str) -> SetupError:
    return SetupError(
        f"{log} is past the report's limit of {limit}. "
        "Report on a part of it, with a later --since, or as in: treadle log --json --task ID > part.jsonl"
    )


def _page(data: dict[str, Any]) -> str:
    html, style, *scripts = (
        Path(__file__).with_name(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "chart.js", "leads.js", "page.js")
    )
    script = "\n".join(scripts)
    return Template(html).substitute(
        style=style,
        script=script,
        # The page may run its own script and style, and load nothing.
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}",
        # With no "<" in it, no text can end the element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
