"""The operator's commands, as calls. `treadle task` is a thin layer over them."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from treadle import Api, TreadleError
from treadle_plugins.factory.connection import Connect, Connection
from treadle_plugins.factory.events import TaskAdd
from treadle_plugins.factory.landing import approvals
from treadle_plugins.factory.operator import changes, handover, orders, overview, reports
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.store import filing, history, holds, views
from treadle_plugins.factory.store.target import set_first_target, stored_target
from treadle_plugins.factory.store.tasks import get
from treadle_plugins.factory.tasks import drafts
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.drafts import Refused
from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.wording import listed, sentence
from treadle_plugins.factory.worker.attempt import AGENT_VARIABLE

if TYPE_CHECKING:
    from treadle_plugins.factory.operator.cleanup import Reclaimed

Ids = str | Sequence[str]
_Preparation = Callable[[Task, h.Command], Awaitable[h.Command]]


@dataclass
class Imported:
    added: list[str] = field(default_factory=list)
    there_already: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out, each as `FILE:LINE: why`."""


class OperatorCommands:
    """Gives commands to the session's factory.

    One that cannot be obeyed raises `Refused`, and changes nothing. The history names `by` as its author, and
    by default the plugin whose `api` this is.
    """

    def __init__(self, api: Api, *, by: str = "") -> None:
        self._api, self._by = api, by
        self._connection: Connection | None = None
        self._repo: Repository | None = None

    async def add(self, text: str, **fields: Any) -> str:
        """Raises `task.add`, whose other fields are the keywords. Gives the id."""
        added = await self._api.emit(TaskAdd(text=text, **fields))
        if added.task_id is None:
            raise Refused(added.deny)
        return added.task_id

    async def add_all(self, tasks: Sequence[TaskAdd]) -> list[tuple[str, bool]]:
        """All or none, without raising `task.add`. Gives each id, and whether it is new."""
        return await (await self._connect()).add(tasks, self._by)

    async def import_list(self, path: str | Path, **defaults: Any) -> Imported:
        """The keywords are fields of `TaskAdd`, for each task that has no value of its own."""
        from treadle_plugins.factory.tasks.lists import read_tasks

        store, given = (await self._connect()).store, TaskAdd(text="Defaults", **defaults)
        drafts.check_draft(given)
        found = await anyio.to_thread.run_sync(read_tasks, Path(path))
        older, result, tasks = await store.read(filing.ids_from_format_1), Imported(notes=found.notes), []
        known_lines = []
        for entry in found.entries:
            if entry.former_id and entry.former_id in older:
                result.there_already.append(entry.former_id)
                known_lines.append(str(entry.line))
            else:
                tasks.append(_with_defaults(entry.draft, given))
        if known_lines:  # Those ids knew no headings, so a box in another place may have the same one.
            where = listed(known_lines)
            result.notes.append(f"{path}: tasks with the same words were imported before, for lines {where}.")
        for task_id, is_new in await self.add_all(tasks):
            (result.added if is_new else result.there_already).append(task_id)
        return result

    async def status(
        self, ids: Ids = (), *, states: Ids = (), labels: Ids = (), needs_person: bool = False
    ) -> list[dict[str, Any]]:
        """What `treadle status --json` prints."""
        store = (await self._connect()).store
        wanted = reports.Filter(
            ids=_each(ids), states=_each(states), labels=_each(labels), needs_person=needs_person
        )
        return [*(await store.read(reports.status, store.now(), wanted)).tasks]

    async def overview(
        self, *, since: datetime | None = None, limit: int = 50, skip: Mapping[str, int] | None = None
    ) -> dict[str, Any]:
        """The totals, and one page of each group of tasks, however many there are."""
        store = (await self._connect()).store
        return await store.read(overview.read, store.circumstances(), since, limit, skip or {})

    async def stamp(self) -> str:
        """A cheap value that differs once the tasks, their agents' progress or the loop's state do."""
        store = (await self._connect()).store
        return await store.read(views.stamp, store.now())

    async def show(self, task_id: str, *, diffstat: bool = True) -> dict[str, Any]:
        """What `treadle task show --json` prints. Without `diffstat` no git runs."""
        store = (await self._connect()).store
        task, report = await store.read(reports.details, store.circumstances(), task_id)
        report["diffstat"] = ""
        if diffstat and (task.work or task.commit):
            with suppress(Refused):  # The rest is worth seeing even if the work is on another machine.
                report["diffstat"] = await changes.diff(repo := await self._repository(), task, stat=True)
                if await changes.is_dropped(repo, task):
                    report["reason"] = report["why"] = sentence(Reason("dropped", subject=task.id))
                    report["causes"] = ["dropped"]
        return report

    async def diff(self, task_id: str, *, stat: bool = False, commit: str | None = None) -> str:
        """With `commit`, any work other than that is refused, as by `approve`."""
        task = await (await self._connect()).store.read(get, task_id)
        changes.refuse_other_work(task, commit)
        return await changes.diff(await self._repository(), task, stat=stat)

    async def approve(self, ids: Ids, *, commit: str | None = None) -> None:
        """`commit` is the `work` that was seen, or its first digits. Any other work is then refused."""

        async def vouch(task: Task, command: h.Command) -> h.Command:
            if task.state is not State.REVIEW or task.work is None:
                return command
            changes.refuse_other_work(task, commit)
            repo = await self._repository()
            if not await repo.obtain(task.work, task.ref):
                raise Refused(f"the work of {task.id}, {task.ref}, is not on this machine")
            await handover.refuse_commits_by_hand(self._api, repo, task)
            await approvals.record(repo, task)
            return h.Approve(by=command.by, seen=task.work)

        await self._refuse_agents()
        await self._give(ids, h.Approve(), vouch)

    async def reject(self, ids: Ids, text: str) -> None:
        await self._give(ids, h.Reject(text=_checked(text, "reason")), self._with_commits_by_hand)

    async def answer(self, ids: Ids, text: str, *, call: str | None = None) -> None:
        """For a parked task, or for a tool call that waits for approval."""

        async def prepare(task: Task, command: h.Command) -> h.Command:
            if task.open_calls:
                await self._refuse_agents()
            if call is None and len(task.open_calls) == 1:
                self._api.session.tell(f"The call that you answer: {task.open_calls[0].question}")
                return h.Answer(by=command.by, text=command.text, call_id=task.open_calls[0].id)
            return await self._with_commits_by_hand(task, command)

        await self._give(ids, h.Answer(text=_checked(text, "answer"), call_id=call), prepare)

    async def retry(self, ids: Ids) -> None:
        await self._give(ids, h.Retry(), self._with_commits_by_hand)

    async def send(self, ids: Ids, text: str) -> None:
        await self._give(ids, h.Send(text=_checked(text, "message")))

    async def edit(
        self,
        ids: Ids,
        *,
        text: str | None = None,
        after: Ids | None = None,
        priority: int | None = None,
        model: str | None = None,
        backend: str | None = None,
        labels: Ids | None = None,
        review: bool | None = None,
    ) -> None:
        """`after` and `labels` replace the old ones. An empty model or backend means the default."""
        edit = h.Edit(
            text="" if text is None else _checked(text, "task's text"),
            after=None if after is None else _each(after),
            priority=priority,
            model=model,
            backend=backend,
            labels=None if labels is None else _each(labels),
            review=review,
        )
        if edit == h.Edit():
            raise Refused("name something to change: text, after, priority, model, backend, label or review")
        values = TaskAdd(
            text="Edit", priority=priority or 0, labels=edit.labels or (), review=review or False
        )
        drafts.check_draft(replace(values, model=model or None, backend=backend or None))
        await self._give(ids, edit)
        for task in await self.status(ids, states="review") if edit.text else ():
            self._api.session.tell(f"The work of {task['id']} is for the old text. To redo it, reject it.")

    async def take(self, ids: Ids) -> list[str]:
        """Gives the branches, once any agents have ended and their work is saved there."""
        connection, repo = await self._connect(), await self._repository()
        branches: list[str] = []
        errors: list[Exception] = []
        ended = anyio.Event()

        async def check(task: Task, command: h.Command) -> h.Command:
            await handover.check_branch(repo, task)
            return command

        async def take() -> None:
            try:
                await self._give(ids, h.Take(), check)
                # Once the person switches branches, the current one is not the target.
                await connection.store.write(set_first_target, repo.target)
                branches.extend(
                    [await handover.hand_over(connection, repo, task_id) for task_id in _each(ids)]
                )
            except (TreadleError, OSError) as error:
                errors.append(error)
            finally:
                ended.set()

        # It runs apart from the caller, which may be a hook of the very attempt that it ends.
        connection.api.session.start_task(take)
        await ended.wait()
        for error in errors:
            raise error
        return branches

    async def return_(self, ids: Ids, text: str = "") -> None:
        """Go on from the tip of each task's branch."""

        async def from_branch(task: Task, command: h.Command) -> h.Command:
            repo = await self._repository()
            work = await handover.work_to_return(await self._connect(), repo, task)
            is_empty = await repo.tree(work.commit) == await repo.tree(work.base)
            return h.Return(by=command.by, text=command.text, work=work, is_empty=is_empty)

        await self._give(ids, h.Return(text=text and _checked(text, "text")), from_branch)

    async def done(self, ids: Ids) -> None:
        await self._give(ids, h.MarkDone())

    async def cancel(self, ids: Ids) -> None:
        await self._give(ids, h.Cancel())

    async def pause(self) -> None:
        await (await self._connect()).store.transact(holds.pause, Reason("paused"), self._by)

    async def resume(self) -> None:
        await (await self._connect()).store.transact(holds.resume, self._by)

    async def gc(self, *, dry_run: bool = False) -> "Reclaimed":
        from treadle_plugins.factory.operator.cleanup import collect

        connection = await self._connect()
        found = await collect(connection, await self._repository(), dry_run=dry_run)
        if not dry_run:
            summary = f"{len(found.refs)} refs, {len(found.conversations)} conversations, {found.jobs} jobs"
            connection.api.observe("command", command="gc", taskId=None, by=self._by, text=summary)
        return found

    async def _give(self, ids: Ids, command: h.Command, prepare: _Preparation | None = None) -> None:
        """`prepare` does what the command needs in git, which cannot be part of the transaction."""
        store = (await self._connect()).store
        given = dict.fromkeys(_each(ids), replace(command, by=self._by))
        if not given:
            raise Refused("name a task")
        if prepare:
            tasks = await store.read(orders.rehearse, store.circumstances(), given)
            given = {task.id: await prepare(task, given[task.id]) for task in tasks}
        await store.transact(orders.carry_out, given)

    async def _with_commits_by_hand(self, task: Task, command: h.Command) -> h.Command:
        if task.state is State.WORKING or not (task.ref or await self._was_taken(task)):
            return command
        return replace(command, work=await handover.work_by_hand(self._api, await self._repository(), task))

    async def _was_taken(self, task: Task) -> bool:
        entries = await (await self._connect()).store.read(history.of_task, task.id)
        return any(entry.state is State.TAKEN for entry in entries)

    async def _refuse_agents(self) -> None:
        """It is the sandbox that stops an agent. This only tells an honest one why."""
        if self._api.env.get(AGENT_VARIABLE) == (await self._connect()).store.database.name:
            raise Refused("only a person can approve, and this shell is an agent's")

    async def _connect(self) -> Connection:
        if self._connection is None:
            connected = await self._api.emit(Connect())
            if connected.connection is None:
                raise Refused("no factory is loaded, so there is no queue")
            self._connection, self._by = connected.connection, self._by or connected.by
        return self._connection

    async def _repository(self) -> Repository:
        if self._repo is None:
            connection = await self._connect()
            target = await connection.store.read(stored_target)
            self._repo = await Repository.find(connection.api, connection.options, target)
        return self._repo


def _each(given: Ids) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))


def _checked(text: str, what: str) -> str:
    drafts.check_text(text, what)
    return drafts.clean_text(text)


def _with_defaults(draft: TaskAdd, defaults: TaskAdd) -> TaskAdd:
    return replace(
        draft,
        priority=draft.priority or defaults.priority,
        model=draft.model or defaults.model,
        backend=draft.backend or defaults.backend,
        labels=(*draft.labels, *defaults.labels),
        review=draft.review or defaults.review,
    )
