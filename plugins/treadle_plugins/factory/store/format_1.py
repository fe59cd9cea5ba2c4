"""Reads state of format 1, and writes it again in the current format.

Format 1 kept part of the truth in DBOS's record of pending jobs. That part goes into rows here. The jobs
themselves are never run again: the next loop derives new ones from the rows.
"""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from treadle import SetupError
from treadle_plugins.factory.store import history, schema, workers
from treadle_plugins.factory.store.history import Entry
from treadle_plugins.factory.store.home import Home, locked
from treadle_plugins.factory.store.tasks import columns_of
from treadle_plugins.factory.tasks.model import Note, State, Task
from treadle_plugins.factory.tasks.reasons import Reason

_REPLACED = ("treadle_tasks", "treadle_endings", "treadle_workers", "treadle_control")
_KEPT_AS_THEY_ARE = (
    *("id", "text", "attempts", "failures", "conflicts", "errors", "cost"),
    *("ref", "base", "work", "commit", "job", "worker"),
)
_PAUSED_BY_A_PERSON = "Paused by `treadle pause`. Go on with `treadle resume`."


def upgrade(db: sa.Connection, home: Home) -> None:
    old_tasks, endings, old_workers, (switches,) = (_rows(db, name) for name in _REPLACED)
    _refuse_live_workers(db, old_workers, home)
    now = time.time()
    tasks = {row["id"]: _task(row, now) for row in sorted(old_tasks, key=lambda row: row["seq"])}
    unheard = {row["key"]: row for row in endings}
    for kind, job, data, worker in _pending_jobs(db):
        if kind == "ending":
            unheard.setdefault(data["key"], data)
        elif kind == "landing":
            # The next loop asks the target about each task that a dead worker's job holds.
            for task in (tasks[layer["task_id"]] for layer in data["stack"]):
                if task.job is None and task.state is not State.MERGED:
                    tasks[task.id] = replace(task, job=job, worker=worker)
        elif (outcome := _first_result(db, job)) and outcome["kind"] == "ready":
            for task in tasks.values():
                if task.job == job and task.state is State.WORKING:
                    passed = replace(task, base=outcome["base"], work=outcome["work"], feedback=None)
                    tasks[task.id] = replace(passed, state=State.CHECKING)

    for name in _REPLACED:
        sa.Table(name, sa.MetaData()).drop(db)
    schema.metadata.create_all(db)
    if tasks:
        db.execute(schema.tasks.insert(), [columns_of(task) for task in tasks.values()])
    # No ending's place among a task's earlier changes is known, but each came before its present state.
    for row in sorted(unheard.values(), key=lambda row: row["seq"]):
        ended = Entry(at=now, task_id=row["task_id"], what="ended", state=State(row["state"]), due=0)
        history.append(db, replace(ended, reason=_reason(row), commit=row["commit"]))
    for task in tasks.values():
        entry = Entry(at=now, task_id=task.id, what="upgrade", state=task.state, previous=task.state)
        history.append(db, replace(entry, reason=task.reason, commit=task.commit))
    _write_switches(db, switches)


def _refuse_live_workers(db: sa.Connection, rows: Sequence[Any], home: Home) -> None:
    """A lock says whether this checkout's worker lives. Of any other, only its heartbeat is known."""
    is_shared = db.dialect.name != "sqlite"
    lock_file, ours_lives = home.state_dir / "factory.lock", False
    if lock_file.exists():
        with locked(lock_file) as is_free:
            ours_lives = not is_free
    for row in rows:
        is_ours = row["home"] == home.name or not is_shared
        if ours_lives if is_ours else row["alive_until"] > workers.shared_time(db):
            raise SetupError(
                f"the factory's state must be upgraded, and the worker {row['id']} of an older Treadle still "
                f"runs on it, in {row['home']}. Stop that worker first. If it was killed, wait for its "
                "`takeover` seconds to pass. Nothing was changed."
            )
    if ours_lives:
        raise SetupError(f"a loop of an older Treadle is starting in {home.name}. Stop it first.")


def _task(row: Any, now: float) -> Task:
    notes = (Note("verbatim", row["answers"]),) if row["answers"] else ()
    return Task(
        **{name: row[name] for name in _KEPT_AS_THEY_ARE},
        state=State(row["state"]),
        reason=_reason(row),
        since=now,
        notes=notes,
        notes_read=len(notes),
        feedback=Reason("verbatim", row["feedback"]) if row["feedback"] else None,
    )


def _reason(row: Any) -> Reason | None:
    if row["state"] == "parked" and row.get("question"):
        return Reason("question", row["question"])
    # A parked task's last line named the command to go on with, which is now added when it is shown.
    words = row["reason"].rsplit("\nTo go on: ", 1)[0] if row["state"] == "parked" else row["reason"]
    return Reason("verbatim", words) if words else None


def _write_switches(db: sa.Connection, old: Any) -> None:
    paused = Reason("paused") if old["paused"] == _PAUSED_BY_A_PERSON else Reason("verbatim", old["paused"])
    db.execute(
        schema.control.insert().values(
            format=schema.FORMAT,
            paused=paused if old["paused"] else None,
            last_of_format_1=db.scalar(sa.select(sa.func.max(schema.tasks.c.seq))) or 0,
            overspent=bool(old["overspent"]),
            **{name: old[name] for name in ("target", "last_number", "spent")},
        )
    )
    if old["held_until"]:
        hold = {"backend": "*", "reason": Reason("verbatim", old["held"]), "until": old["held_until"]}
        db.execute(schema.holds.insert().values(hold))


def _rows(db: sa.Connection, table: str) -> Sequence[Any]:
    return db.exec_driver_sql(f"SELECT * FROM {table}").mappings().all()


def _pending_jobs(db: sa.Connection) -> Iterator[tuple[str, str, Any, str]]:
    """The kind, id, data and worker of each."""
    if not sa.inspect(db).has_table("workflow_input", schema=_dbos_schema(db)):
        return  # No loop has ever run.
    status = sa.table("workflow_status", *map(sa.column, ("status", "executor_id")), schema=_dbos_schema(db))
    inputs = sa.table("workflow_input", sa.column("inputs"), schema=_dbos_schema(db))
    same_job = sa.text("workflow_status.workflow_uuid = workflow_input.workflow_uuid")
    query = sa.select(inputs.c.inputs, status.c.executor_id).select_from(status.join(inputs, same_job))
    for given, worker in db.execute(query.where(status.c.status.in_(("PENDING", "ENQUEUED")))).all():
        kind, job, data = json.loads(given)["positionalArgs"]
        yield kind, job, data, worker


def _first_result(db: sa.Connection, job: str) -> Any:
    """Of an attempt, that is how its agent's part ended."""
    names = ("workflow_uuid", "function_name", "output")
    steps = sa.table("operation_outputs", *map(sa.column, names), schema=_dbos_schema(db))
    query = sa.select(steps.c.output).where(steps.c.workflow_uuid == job, steps.c.function_name == "work")
    output = db.scalar(query)
    return output and json.loads(output)


def _dbos_schema(db: sa.Connection) -> str | None:
    return None if db.dialect.name == "sqlite" else "dbos"
