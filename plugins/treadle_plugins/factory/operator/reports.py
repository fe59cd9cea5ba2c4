"""How tasks stand, as plain data: what `--json` prints, and what a plugin is given."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from treadle_plugins.factory.store import filing, history, views
from treadle_plugins.factory.store.groups import WITH_A_PERSON
from treadle_plugins.factory.store.history import Entry
from treadle_plugins.factory.store.tasks import get
from treadle_plugins.factory.tasks import happenings
from treadle_plugins.factory.tasks.drafts import Refused
from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.transitions import Circumstances
from treadle_plugins.factory.tasks.waiting import Surroundings, waits_for
from treadle_plugins.factory.tasks.wording import commands_that_work, explanation, sentence

Report = dict[str, Any]

_FOR_A_PERSON = ("call", "overlap", "unfinished", "unmerged", "rebase", "branch-refused")
_AS_THEY_ARE = ("priority", "model", "backend", "review", "progress", "last_words", "flakes", "work", "link")


@dataclass(frozen=True, kw_only=True)
class Filter:
    """A task must have one of the ids, one of the states and all of the labels. Nothing given means any."""

    ids: Collection[str] = ()
    states: Collection[str] = ()
    labels: Collection[str] = ()
    needs_person: bool = False


@dataclass(frozen=True, kw_only=True)
class Status:
    tasks: Sequence[Report]
    overview: views.Overview


def status(db: sa.Connection, now: float, wanted: Filter, most_finished: int | None = None) -> Status:
    names = [state.value for state in State]
    for name in set(wanted.states) - set(names):
        raise Refused(f"no state is called {name[:80]!r}. The states are: {', '.join(names)}.")
    states = [
        state for state in State if not wanted.states or {state.value, state.shown} & set(wanted.states)
    ]
    if wanted.ids:
        named = sorted((get(db, task_id) for task_id in dict.fromkeys(wanted.ids)), key=lambda task: task.seq)
        listed = [task for task in named if task.state in states]
    else:
        listed = views.in_states(db, states, most_finished if wanted == Filter() else None)
    overview = views.overview(db, now, listed)
    reports = (standing(task, overview.around) for task in listed if set(wanted.labels) <= set(task.labels))
    tasks = [report for report in reports if report["needs_person"] or not wanted.needs_person]
    return Status(tasks=tasks, overview=overview)


def standing(task: Task, around: Surroundings) -> Report:
    reasons = waits_for(task, around)
    causes = [reason.kind for reason in reasons]
    return {
        "id": task.id,
        "state": task.state.shown,
        "reason": explanation(task.id, task.state, reasons),
        "attempts": task.attempts,
        "ref": task.ref,
        "commit": task.commit,
        "cost": task.cost,
        "text": task.text,
        "causes": causes,
        "needs_person": task.state in WITH_A_PERSON or any(cause in _FOR_A_PERSON for cause in causes),
        "since": _timestamp(task.since),
        "labels": [*task.labels],
        "calls": [{"id": call.id, "tool": call.tool, "question": call.question} for call in task.open_calls],
        **{name: getattr(task, name) for name in _AS_THEY_ARE},
    }


def with_next_steps(task: Task, around: Surroundings, given: Circumstances) -> Report:
    """Also for a page that has buttons, and so wants the reason apart from the commands to type."""
    typed = commands_that_work(task, given)
    return {
        **standing(task, around),
        "why": "\n".join(filter(None, map(sentence, waits_for(task, around)))),
        "next": typed,
        "commands": [
            kind.name
            for kind in happenings.COMMANDS
            if any(line.startswith(f"treadle task {kind.name} ") for line in typed)
        ],
    }


def details(db: sa.Connection, given: Circumstances, task_id: str) -> tuple[Task, Report]:
    task = get(db, task_id)
    return task, {
        **with_next_steps(task, views.surroundings(db, given.now, [task]), given),
        "after": filing.comes_after(db, task_id),
        "notes": [*map(asdict, task.notes)],
        "left_out": history.omissions(db, task_id),
        "history": [*map(_of_entry, history.of_task(db, task_id))],
    }


def _of_entry(entry: Entry) -> Report:
    return {
        "at": _timestamp(entry.at),
        "state": entry.state and entry.state.value,
        "what": entry.what,
        "by": entry.by,
        "text": entry.text,
        "reason": sentence(entry.reason),
        "cause": entry.reason.kind if entry.reason else "",
    }


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
