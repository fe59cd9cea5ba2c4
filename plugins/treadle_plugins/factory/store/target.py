"""What is stored about the target: its name, the trees that have passed its gate, and the flakes."""

from collections.abc import Sequence

import sqlalchemy as sa

from treadle import SetupError
from treadle_plugins.factory.store.schema import control, passed, tasks
from treadle_plugins.factory.store.tasks import Transaction, find, get
from treadle_plugins.factory.tasks.happenings import Flaked
from treadle_plugins.factory.tasks.model import FINISHED

_PASS = passed.select().where(passed.c.tree == sa.bindparam("tree"))
_FORGET_PASS = passed.delete().where(passed.c.tree == sa.bindparam("tree"))
_RECORD_PASS = passed.insert()


def stored_target(db: sa.Connection) -> str:
    target: str = db.execute(sa.select(control.c.target)).scalar_one()
    return target


def set_first_target(db: sa.Connection, target: str) -> None:
    """For work that begins before any loop has run."""
    db.execute(control.update().where(control.c.target == "").values(target=target))


def set_target(db: sa.Connection, target: str, backend: str, *, is_named: bool) -> None:
    """For a loop's start. Raises `SetupError` if a mere change of branch would redirect work under way."""
    stored = stored_target(db)
    if stored not in ("", target) and not is_named:
        begun = sa.or_(tasks.c.work.is_not(None), tasks.c.job.is_not(None))
        if ids := [task.id for task in find(db, begun, tasks.c.state.not_in(FINISHED))]:
            raise SetupError(
                f"{target} is checked out, but there is work for {stored} in: {', '.join(ids[:10])}. "
                f"Check out {stored}, or name either branch as `target` under [plugins.factory]."
            )
    db.execute(control.update().values(target=target, backend=backend))
    db.execute(passed.delete())  # The gate may have changed.


def has_passed(db: sa.Connection, tree: str) -> bool:
    return db.execute(_PASS, {"tree": tree}).first() is not None


def record_gate(db: sa.Connection, tree: str, *, passes: bool) -> None:
    db.execute(_FORGET_PASS, {"tree": tree})
    if passes:
        db.execute(_RECORD_PASS, {"tree": tree})


def count_flake(tx: Transaction, task_ids: Sequence[str]) -> None:
    tx.db.execute(control.update().values(flakes=control.c.flakes + 1))
    for task_id in task_ids:
        tx.apply(get(tx.db, task_id), Flaked())
