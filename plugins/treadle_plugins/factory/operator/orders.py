"""Applying one command to several tasks: to all of them, or to none."""

from collections.abc import Mapping

import sqlalchemy as sa

from treadle_plugins.factory.store import filing
from treadle_plugins.factory.store.tasks import Transaction, get
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks import wording
from treadle_plugins.factory.tasks.drafts import Refused
from treadle_plugins.factory.tasks.model import Task
from treadle_plugins.factory.tasks.transitions import Circumstances, Refusal, transition

Orders = Mapping[str, h.Command]
"""By the task's id."""


def rehearse(db: sa.Connection, given: Circumstances, orders: Orders) -> list[Task]:
    """The tasks as they are. Raises `Refused` if one is in the wrong state, before git is touched for any."""
    tasks = [get(db, task_id) for task_id in orders]
    for task in tasks:
        why = transition(task, orders[task.id], given)
        if isinstance(why, Refusal) and why.kind == "state":
            raise Refused(wording.refusal(task, orders[task.id], why, given))
    return tasks


def carry_out(tx: Transaction, orders: Orders) -> None:
    for task_id, command in orders.items():
        task = get(tx.db, task_id)
        if isinstance(why := tx.apply(task, command), Refusal):
            raise Refused(wording.refusal(task, command, why, tx.circumstances_of(task)))
        if isinstance(command, h.Edit) and command.after is not None:
            filing.set_after(tx.db, task_id, command.after)
