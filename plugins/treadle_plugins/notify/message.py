"""A notice, and the message that carries one or many."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from treadle import printable

Kind = Literal["needs-person", "pause", "hold", "landed", "dry"]

MAX_LINES = 30
"""How many notices a digest's text lists. Its JSON has them all."""
_LINE = 160
# The most pressing comes first, in a digest's title and in its text.
_COUNTED: dict[Kind, tuple[str, str]] = {
    "needs-person": ("1 task needs you", "{} tasks need you"),
    "pause": ("the factory paused", "the factory paused {} times"),
    "hold": ("new attempts were held", "new attempts were held {} times"),
    "landed": ("1 task landed", "{} tasks landed"),
    "dry": ("the queue ran dry", "the queue ran dry"),
}


@dataclass(frozen=True, kw_only=True)
class Notice:
    """It is stored, and sent to a webhook, with just these fields."""

    id: str
    at: str
    kind: Kind
    task: str | None = None
    title: str = ""
    """The first line of the task's text."""
    state: str | None = None
    cause: str = ""
    reason: str = ""
    link: str | None = None
    commit: str | None = None
    backend: str | None = None
    by: str = ""


@dataclass(frozen=True, kw_only=True)
class Message:
    project: str
    title: str
    body: str
    notices: Sequence[Notice]


def compose(project: str, notices: Sequence[Notice]) -> Message:
    if len(notices) == 1:
        (only,) = notices
        title = _headline(only)
        body = "\n".join(filter(None, (only.title, only.reason, _link_if_new(only))))
    else:
        title, body = _tally(notices), _listing(notices)
    return Message(
        project=project,
        title=printable(f"{project}: {title}"),
        body=printable(body or title),
        notices=notices,
    )


def shortened(text: str, limit: int) -> str:
    """A reason ends with what to do about it, so both ends are kept."""
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]} [...] {text[-half:]}"


def _headline(notice: Notice) -> str:
    if notice.kind == "needs-person":
        standing = {"parked": "is parked", "review": "waits for a review"}
        return f"{notice.task} {standing.get(notice.state or '', 'needs you')}"
    return f"{notice.task} landed" if notice.kind == "landed" else _COUNTED[notice.kind][0]


def _link_if_new(notice: Notice) -> str:
    return notice.link if notice.link and notice.link not in notice.reason else ""


def _tally(notices: Sequence[Notice]) -> str:
    # A task that has needed a person twice is still one task.
    counts = Counter(kind for kind, _ in {(notice.kind, notice.task or notice.id) for notice in notices})
    return ", ".join(
        one if counts[kind] == 1 else many.format(counts[kind])
        for kind, (one, many) in _COUNTED.items()
        if counts[kind]
    )


def _listing(notices: Sequence[Notice]) -> str:
    lines = []
    for notice in sorted(notices, key=lambda notice: [*_COUNTED].index(notice.kind))[:MAX_LINES]:
        detail = shortened(notice.reason.partition("\n")[0] or notice.title, _LINE)
        link = notice.link if notice.link and notice.link not in detail else ""
        lines.append(" ".join(filter(None, (f"- {_headline(notice)}.", detail, link))))
    if len(notices) > MAX_LINES:
        lines.append(f"And {len(notices) - MAX_LINES:,} more. See `treadle status`.")
    return "\n".join(lines)
