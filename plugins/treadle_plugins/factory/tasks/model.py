"""A task as it is stored, and the one way in which its state changes."""

import secrets
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from treadle_plugins.factory.store.database import endings, tasks

LANDED = ("merged", "no-change")
ENDED = (*LANDED, "parked", "cancelled")


@dataclass(frozen=True, kw_only=True)
class Task:
    seq: int
    id: str
    text: str
    state: str
    reason: str
    question: str
    answers: str
    """What a person has told it, as part of a prompt."""
    feedback: str
    """What went wrong last, as part of a prompt."""
    attempts: int
    failures: int
    conflicts: int
    errors: int
    """Of the backend."""
    ref: str | None
    base: str | None
    work: str | None
    """The work so far is the change from `base` to this commit."""
    commit: str | None
    job: str | None
    """The attempt that holds the task. Whatever another reports is ignored."""
    worker: str | None
    cost: float | None

    @property
    def title(self) -> str:
        return title(self.text)


def title(text: str, width: int = 72) -> str:
    line = " ".join(text.partition("\n")[0].split())
    return line if len(line) <= width else f"{line[: width - 3]}..."


def find(db: sa.Connection, *where: sa.ColumnElement[bool]) -> list[Task]:
    rows = db.execute(tasks.select().where(*where)).mappings()
    return sorted((Task(**row) for row in rows), key=lambda task: task.seq)


def change(db: sa.Connection, task: Task, **values: Any) -> Task:
    db.execute(tasks.update().where(tasks.c.seq == task.seq).values(values))
    new = replace(task, **values)
    if new.state in ENDED and new.state != task.state:
        ending = {"task_id": new.id, "state": new.state, "reason": new.reason, "commit": new.commit}
        db.execute(endings.insert().values(key=secrets.token_hex(8), **ending))
    return new
