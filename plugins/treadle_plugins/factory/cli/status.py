"""How each task stands, and for one that waits, why."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from textwrap import indent
from typing import Any

import sqlalchemy as sa

from treadle import printable
from treadle_plugins.factory.store.database import Database, controls, needs, tasks, workers
from treadle_plugins.factory.tasks.model import LANDED, title

_FIELDS = ("id", "state", "reason", "attempts", "ref", "commit", "cost", "text")
_NO_LOOP = "No loop is running. Start one with `treadle factory`."


def standings(database: Database) -> list[dict[str, Any]]:
    """The tasks, oldest first."""
    query = sa.select(*(tasks.c[name] for name in _FIELDS)).order_by(tasks.c.seq)
    waiter, needed = tasks.alias(), tasks.alias()
    unmet = sa.select(needs.c.task, needed.c.id, needed.c.state).where(
        waiter.c.state == "queued",
        needs.c.task == waiter.c.id,
        needs.c.needed == needed.c.id,
        needed.c.state.not_in(LANDED),
    )
    with database.transaction() as db:
        rows = db.execute(query).all()
        waits = defaultdict(list)
        for task_id, other, state in db.execute(unmet.order_by(needed.c.seq)):
            waits[task_id].append(_waiting_for(other, state))
        now, switches = database.now(db), controls(db)
        running = db.execute(sa.select(workers.c.trouble).where(workers.c.alive_until > now)).all()
        trouble = db.scalar(sa.select(workers.c.trouble).where(workers.c.trouble != "").limit(1))
    idle = "" if running else _NO_LOOP
    held = switches.held if switches.held_until > now else ""
    queued = _lines(switches.paused or held or trouble, idle) or "Waits for a free slot."
    found = [dict(zip(_FIELDS, row, strict=True)) for row in rows]
    for task in found:
        if task["state"] == "queued":
            task["reason"] = _lines(*waits.get(task["id"], [queued]), task["reason"])
        elif task["state"] == "merging":
            task["reason"] = _lines(task["reason"], idle) or "Waits in the merge queue."
        elif task["state"] == "working":
            task["reason"] = idle
    return found


def listing(found: Sequence[dict[str, Any]]) -> str:
    """A line for each task, with its reason beneath it, and then the totals."""
    width = max((len(task["id"]) for task in found), default=0)
    lines = []
    for task in found:
        commit = f"  ({task['commit'][:10]})" if task["commit"] else ""
        lines.append(f"{task['id']:{width}}  {task['state']:9}  {title(task['text'])}{commit}")
        notes = task["reason"].splitlines()
        if len(notes) > 12:
            notes[3:-8] = ["[...] `treadle status --json` has all of it."]
        if task["ref"] and task["state"] != "merged":
            notes.append(f"Its work is saved as {task['ref']}")
        if notes:
            lines.append(indent("\n".join(notes), " " * (width + 4)))
    return printable("\n".join([*lines, totals(found)]))


def totals(found: Sequence[dict[str, Any]]) -> str:
    counts = ", ".join(
        f"{count} {state}" for state, count in Counter(task["state"] for task in found).items()
    )
    cost = sum(task["cost"] or 0 for task in found)
    return f"{counts}{f'; ${cost:.2f}' if cost else ''}" or "No tasks. Add one with `treadle task add TEXT`."


def _lines(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))


def _waiting_for(other: str, state: str) -> str:
    advice = f": see to it, or `treadle task retry {other}`" if state in ("parked", "cancelled") else ""
    return f"Waits for {other}, which is {state}{advice}."
