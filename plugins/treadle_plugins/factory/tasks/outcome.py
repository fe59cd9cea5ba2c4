"""How an attempt ended, and what that makes of its task."""

from dataclasses import dataclass
from typing import Any, Literal

from treadle_plugins.factory.store.database import storable
from treadle_plugins.factory.tasks.model import Task

FREE_CONFLICTS = 5
"""A conflict is nobody's fault, but a task that always loses the race must not be paid for without end."""
MAX_ERRORS = 10
"""Backend errors, after which the task itself is the suspect."""

Kind = Literal[
    "ready",
    "no-change",
    "failed",
    "conflict",
    "question",
    "stuck",  # another attempt would not help
    "interrupted",
    "rate_limit",
    "pause",  # no task can go on until a person acts
    "error",
]


@dataclass(frozen=True)
class Outcome:
    kind: Kind
    detail: str = ""
    base: str | None = None
    work: str | None = None
    retry_at: float | None = None

    def __post_init__(self) -> None:
        vars(self)["detail"] = storable(self.detail[-25_000:])


def consequences(task: Task, outcome: Outcome, limit: int) -> dict[str, Any]:
    """The task's new values, when `limit` attempts may fail."""
    detail = outcome.detail
    values: dict[str, Any] = {"state": "queued", "reason": detail}
    if outcome.work:
        values |= {"base": outcome.base, "work": outcome.work}
    parked = {"state": "parked", "reason": f"{detail}\nTo go on: `treadle task retry {task.id}`."}
    unused = {"attempts": task.attempts - 1}
    match outcome.kind:
        case "ready":
            return values | {"state": "merging", "feedback": ""}
        case "no-change":
            return values | {"state": "no-change"}
        case "conflict" if task.conflicts < FREE_CONFLICTS:
            return values | {"conflicts": task.conflicts + 1, "feedback": detail}
        case "failed" | "conflict":
            values |= {"failures": task.failures + 1, "feedback": detail}
            return values | parked if task.failures + 1 >= limit else values
        case "question":
            reason = f"It asks: {detail}\nTo go on: `treadle task answer {task.id} TEXT`."
            return values | unused | {"state": "parked", "reason": reason, "question": detail}
        case "stuck":
            return values | parked
        case "error":
            values |= unused | {"errors": task.errors + 1}
            return values | parked if task.errors + 1 >= MAX_ERRORS else values
        case "interrupted":
            return values | unused
        case "rate_limit" | "pause":
            return values | unused | {"reason": ""}  # the loop as a whole has the reason
