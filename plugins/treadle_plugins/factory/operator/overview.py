"""The whole queue at a glance, as plain data: its totals, what holds it up, and a page of each group."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

import sqlalchemy as sa

from treadle_plugins.factory.operator.reports import Report, standing, with_next_steps
from treadle_plugins.factory.store import groups, views
from treadle_plugins.factory.tasks.drafts import Refused
from treadle_plugins.factory.tasks.model import State
from treadle_plugins.factory.tasks.transitions import Circumstances
from treadle_plugins.factory.tasks.waiting import Surroundings
from treadle_plugins.factory.tasks.wording import sentence

MAX_LIMIT = 10_000


def read(
    db: sa.Connection, given: Circumstances, since: datetime | None, limit: int, skip: Mapping[str, int]
) -> Report:
    if not 0 < limit <= MAX_LIMIT:
        raise Refused(f"a page has from 1 to {MAX_LIMIT:,} tasks, not {limit}")
    around = views.surroundings(db, given.now, ())
    blocked = [task for task in groups.maybe_blocked(db) if standing(task, around)["needs_person"]]
    named = groups.by_name(blocked, since.timestamp() if since else 0)
    for name in skip.keys() - named.keys():
        raise Refused(f"no group is called {name[:80]!r}. The groups are: {', '.join(named)}.")
    counts = {name: group.count(db) for name, group in named.items()}
    # A group may have shrunk since its page was chosen, and then its last page stands in.
    last_page = {name: max(count - 1, 0) // limit * limit for name, count in counts.items()}
    skipped = {name: max(skip.get(name, 0), 0) for name in named}
    skipped = {name: asked if asked < counts[name] else last_page[name] for name, asked in skipped.items()}
    pages = {name: group.page(db, skipped[name], limit) for name, group in named.items()}
    found = views.overview(db, given.now, [task for page in pages.values() for task in page])
    return {
        "counts": shown_counts(found),
        "cost": found.cost,
        "flakes": found.flakes,
        "loop_runs": found.around.loop_runs,
        "holds": _holds(found.around),
        "groups": {
            name: {
                "count": counts[name],
                "skip": skipped[name],
                "tasks": [with_next_steps(task, found.around, given) for task in page],
            }
            for name, page in pages.items()
        },
    }


def shown_counts(found: views.Overview) -> dict[str, int]:
    """By the states' names in `status`, in the order of a task's life."""
    counts = Counter[str]()
    for state in State:
        counts[state.shown] += found.counts.get(state, 0)
    return {state: count for state, count in counts.items() if count}


def _holds(around: Surroundings) -> list[Report]:
    kinds = [("pause", around.paused), *(("hold", one) for one in around.holds.values())]
    return [
        {"kind": kind, "cause": reason.kind, "reason": sentence(reason)}
        for kind, reason in [*kinds, ("trouble", around.trouble)]
        if reason
    ]
