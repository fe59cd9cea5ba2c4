"""Tasks as text for a terminal. Whatever an agent or a user wrote is made printable here."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from textwrap import indent

import typer

from treadle import printable
from treadle_plugins.factory.operator.overview import shown_counts
from treadle_plugins.factory.operator.reports import Report, Status
from treadle_plugins.factory.store.views import Overview
from treadle_plugins.factory.tasks.model import FINISHED, title

_UNDER_WAY = ("working", "merging")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def listing(status: Status, *, is_filtered: bool = False) -> str:
    """What needs a person comes first, and the totals last."""
    lines = [*sections(status.tasks)]
    if is_filtered and not status.tasks:
        lines.append("No task fits that.")
    elif not is_filtered and (hidden := sum(status.overview.counts.values()) - len(status.tasks)):
        lines.append(f"{hidden:,} older finished tasks are left out. `treadle status --all` lists them.")
    return printable("\n".join([*lines, totals(status.overview)]))


def sections(tasks: Sequence[Report]) -> Iterator[str]:
    rest = [task for task in tasks if not task["needs_person"]]
    queued = [task for task in rest if task["state"] == "queued"]
    groups = {
        "Needs a person": [task for task in tasks if task["needs_person"]],
        "Under way": [task for task in rest if task["state"] in _UNDER_WAY],
        "Queued": sorted(queued, key=lambda task: -task["priority"]),
        "Finished": [task for task in rest if task["state"] in FINISHED],
    }
    width, now = max((len(task["id"]) for task in tasks), default=0), time.time()
    for heading, group in groups.items():
        if group:
            yield f"{heading}:"
            for before, task in pairwise([None, *group]):
                assert task
                # Many queued tasks wait for the same thing, which is worth reading only once.
                repeats = group is groups["Queued"] and before and before["reason"] == task["reason"]
                yield _entry({**task, "reason": ""} if repeats else task, width, now)


def totals(overview: Overview) -> str:
    parts = [", ".join(f"{count:,} {state}" for state, count in shown_counts(overview).items())]
    if overview.cost:
        parts.append(f"${overview.cost:.2f}")
    if overview.flakes:
        parts.append(f"{overview.flakes} flaky gate run{'s' if overview.flakes > 1 else ''}")
    return "; ".join(parts) or "No tasks. Add one with `treadle task add TEXT`."


def page(task: Report) -> str:
    """All that `task show` has."""
    facts = {
        "State": f"{task['state']}, for {_age(task['since'], time.time())}",
        "Progress": task["progress"],
        "Attempts": task["attempts"],
        "Cost": task["cost"] is not None and f"${task['cost']:.2f}",
        "Flakes": task["flakes"],
        "Priority": task["priority"],
        "Backend": task["backend"],
        "Model": task["model"],
        "Labels": ", ".join(task["labels"]),
        "After": ", ".join(task["after"]),
        "Work": task["ref"] and f"{(task['work'] or '')[:10]}, saved as {task['ref']}",
        "Commit": task["commit"],
        "Link": task["link"],
    }
    blocks = {
        "Text": task["text"],
        "Why": task["reason"],
        "Change": task["diffstat"],
        "Left out by its agents": "\n".join(task["left_out"]),
        "The agent's last words": task["last_words"],
        "History": "\n".join(map(_history_line, task["history"])),
        "What you can do": "\n".join(
            [f"treadle task diff {task['id']}"] * bool(task["diffstat"]) + task["next"]
        ),
    }
    lines = [f"{task['id']}: {title(task['text'])}"]
    lines += [f"  {name:9} {value}" for name, value in facts.items() if value]
    lines += [f"\n{name}:\n{indent(text.rstrip(), '  ')}" for name, text in blocks.items() if text]
    return printable("\n".join(lines))


def coloured(diff: str) -> str:
    """`typer.echo` leaves the colours out unless it writes to a terminal."""
    lines = printable(diff).split("\n")
    return "\n".join(
        typer.style(line, fg=_DIFF_COLOURS[line[0]]) if line[:1] in _DIFF_COLOURS else line for line in lines
    )


def _entry(task: Report, width: int, now: float) -> str:
    marks = [
        task["commit"] and task["commit"][:10],
        task["priority"] and f"priority {task['priority']}",
        *task["labels"],
    ]
    if task["flakes"]:
        marks.append(f"flaky gates: {task['flakes']}")
    tail = f"  ({', '.join(filter(None, marks))})" if any(marks) else ""
    age = _age(task["since"], now)
    head = f"  {task['id']:{width}}  {task['state']:9}  {age:>6}  {title(task['text'])}{tail}"
    notes = task["reason"].splitlines()
    if len(notes) > 12:
        notes[3:-8] = [f"[...] `treadle task show {task['id']}` has all of it."]
    if task["progress"] and task["state"] == "working":
        notes.insert(0, task["progress"])
    if task["last_words"] and task["state"] in ("review", "merging", "merged", "parked"):
        notes.insert(0, f"It said: {title(task['last_words'].strip(), 160)}")
    if task["link"] and task["link"] not in task["reason"]:
        notes.append(task["link"])
    if task["ref"] and task["state"] in ("parked", "cancelled", "done"):
        notes.append(f"Its work is saved as {task['ref']}")
    return "\n".join([head, *(" " * (width + 6) + note for note in notes)])


def _history_line(entry: Report) -> str:
    when = datetime.fromisoformat(entry["at"]).astimezone()
    cause = f"{entry['what']} by {entry['by']}" if entry["by"] else ""
    words = entry["text"] or ("" if entry["by"] else entry["reason"])
    remark = ": ".join(filter(None, (cause, title(words, 120))))
    return f"{when:%Y-%m-%d %H:%M:%S}  {entry['state']:9}  {remark}".rstrip()


def _age(since: str, now: float) -> str:
    seconds = max(now - datetime.fromisoformat(since).timestamp(), 0)
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.0f} s"
