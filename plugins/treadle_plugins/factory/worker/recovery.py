"""Going on after a worker has died, or stopped: its slots, its jobs and its tasks."""

from collections.abc import Iterable
from contextlib import suppress

from treadle import Api
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.left_out import as_omission, as_reason
from treadle_plugins.factory.slots.pool import Slots
from treadle_plugins.factory.slots.root import slots_root
from treadle_plugins.factory.slots.slot import Owner, Saved
from treadle_plugins.factory.store.tasks import TaskStore, lookup
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import State, Task, Work
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.git import GitError


def slots_of(api: Api, options: Options, repo: Repository, store: TaskStore) -> Slots:
    """This checkout's slots, whose saves reach the rows of their tasks."""

    async def record(owner: Owner, commit: str) -> None:
        saved = h.Saved(owner.job, Work(owner.ref, owner.base, commit))
        await store.transact(lambda tx: (task := lookup(tx.db, owner.task_id)) and tx.apply(task, saved))

    return Slots(api, options, repo, slots_root(api, options), record)


async def salvage(store: TaskStore, slots: Slots) -> None:
    """Save the slots that an earlier run has left. A task waits if its next slot would lack some of that."""
    for owner, saved in await slots.salvage():
        if await store.read(lookup, owner.task_id) is None:
            continue
        await record_omissions(store, owner.task_id, saved)
        if saved.needs_person:
            await store.apply(owner.task_id, h.Stuck(owner.job, as_reason(saved.left_out)))


async def record_omissions(store: TaskStore, task_id: str, saved: Saved | None) -> None:
    """For whoever reviews the task, who has not read the loop's output."""
    if saved and (reason := as_omission(saved.left_out)):
        await store.apply(task_id, h.Omitted(reason))


async def release_interrupted(store: TaskStore, repo: Repository, tasks: Iterable[Task]) -> None:
    """Free tasks whose jobs will never report. One of those may have been landing, so the target is asked."""
    for task in tasks:
        assert task.job
        await record_if_landed(store, repo, task)
        await store.apply(task.id, h.Interrupted(task.job, Reason("interrupted")))


async def record_if_landed(store: TaskStore, repo: Repository, task: Task) -> None:
    if task.work and task.state not in (State.WORKING, State.CHECKING):
        with suppress(GitError):  # The merge queue asks again.
            if commit := await repo.landed(task.work, await repo.tip()):
                await store.apply(task.id, h.Landed(commit))
