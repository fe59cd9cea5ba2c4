"""What a plugin for pull requests tells the factory. Each call can be repeated, and may come too late."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from treadle import Api
from treadle_plugins.factory.connection import Connect, Connection
from treadle_plugins.factory.landing import branches
from treadle_plugins.factory.pull_events import PullTask, TaskPublish
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.store import holds
from treadle_plugins.factory.store.target import stored_target
from treadle_plugins.factory.store.tasks import get, lookup, with_open_pulls, with_unsettled_pulls
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.drafts import MAX_TEXT, Refused, storable
from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.pull_view import pull_task
from treadle_plugins.factory.tasks.reasons import Reason


class PullCommands:
    """A method that gives a `bool` says whether the task has changed. If it has moved on, it does not."""

    def __init__(self, api: Api) -> None:
        self._api, self._by = api, ""
        self._connection: Connection | None = None
        self._repo: Repository | None = None

    async def tasks(self, ids: Collection[str] = ()) -> dict[str, PullTask]:
        """Those of these ids that exist, and each open task that has a pull request."""

        def read(db: sa.Connection) -> list[Task]:
            found = with_open_pulls(db)
            others = (lookup(db, task_id) for task_id in set(ids) - {task.id for task in found})
            return [*found, *filter(None, others)]

        connection = await self._connect()
        review = connection.options.review
        return {task.id: pull_task(task, review=review) for task in await connection.store.read(read)}

    async def send_back(self, task: PullTask, text: str, *, keys: Sequence[str], headline: str) -> bool:
        """A task in review goes to an agent with `text`, unless one of the keys is in its `handled`."""
        sent = h.SendBack(text=storable(text[:MAX_TEXT]), keys=tuple(keys), headline=headline)
        return await self._tell(task, sent)

    async def answer(self, task: PullTask, text: str, *, key: str) -> bool:
        """As `treadle task answer`, unless the key is in its `handled`."""
        return await self._tell(task, h.Reply(text=storable(text[:MAX_TEXT]), key=key))

    async def recheck(self, task: PullTask, *, with_target: bool = False) -> bool:
        """Gate it on the newest target, with people's commits, and raise `task.publish` again.

        A conflict or a red gate goes to an agent. `with_target` merges the target into the branch too.
        """
        return await self._tell(task, h.Recheck(with_target=with_target))

    async def remark(self, task: PullTask, text: str) -> bool:
        """Say what its pull request waits for."""
        return await self._tell(task, h.Remark(text=text))

    async def withdraw(self, task: PullTask, why: str, *, is_pull_closed: bool = False) -> bool:
        """Cancel it, with the cause `withdrawn` or `pull-closed`, unless the target has its work."""
        is_offered = task.head and task.state != State.CANCELLED
        commit = is_offered and await self._merged_as(task, await (await self._repository()).tip())
        if commit and await self._tell(task, h.PullMerged(commit=commit, is_whole=True)):
            return True
        return await self._tell(task, h.Withdraw(text=why, is_pull_closed=is_pull_closed))

    async def merged(self, task: PullTask, *, commit: str, head: str) -> bool:
        """Its pull request was merged at `head`. Nothing changes unless the target has `commit`."""
        repo, row = await self._repository(), await self._row(task)
        if not await repo.contains(await repo.tip(), commit):
            return False
        pushed, is_edited = row.pushed, False
        is_whole = pushed is not None and pushed.head == head
        if pushed and not is_whole:
            # People's commits or a rebase may have come after ours. Only an older head lacks some work.
            await repo.fetch_branch(task.branch)
            await repo.fetch_commit(head)
            is_whole = not await repo.contains(pushed.head, head)
            is_edited = row.is_published and await branches.is_built_on(repo, head, pushed.head)
        # A rebase or a forced push may have dropped some of it. What people changed on top of it, they meant.
        if is_edited or not (row.base and row.work and await repo.obtain(row.work, row.ref)):
            return await self._tell(task, h.PullMerged(commit=commit, is_whole=is_whole))
        lacking = tuple(await branches.lacking(repo, row, commit))
        is_in_mid_push = row.state is State.MERGING and pushed is not None and pushed.pushing == head
        is_shown = is_in_mid_push or await branches.is_built_on(repo, head, row.work, with_merges=True)
        is_shown = is_shown or await repo.objects.find(f"{head}^{{tree}}") == await repo.tree(row.work)
        has_work = row.work if is_shown and not lacking else None
        return await self._tell(
            task, h.PullMerged(commit=commit, is_whole=is_whole, lacking=lacking, has_work=has_work)
        )

    async def merged_by_hand(self, tasks: Sequence[PullTask]) -> None:
        """Those whose head or whose work the newest target has are merged, unless their branch has more."""
        repo = await self._repository()
        tip = await repo.tip()
        for task in tasks:
            if commit := await self._merged_as(task, tip):
                head = await repo.fetch_branch(task.branch)
                is_all = head in (None, task.head)
                if is_all or (await branches.merged_into(repo, str(head), tip)).gives(await repo.tree(tip)):
                    await self._tell(task, h.PullMerged(commit=commit, is_whole=True))

    async def conflicting(
        self, tasks: Sequence[PullTask], *, heads: Mapping[str, str] | None = None
    ) -> list[PullTask]:
        """Those that a forge cannot merge into the newest target. `heads` has the forge's, by task id."""
        repo, found = await self._repository(), []
        tip = await repo.tip()
        for task in tasks:
            head = (heads or {}).get(task.id) or task.head
            if head and not await repo.resolve(head):
                head = await repo.fetch_branch(task.branch)
            if head and await branches.conflicts_on_a_forge(repo, tip, head):
                found.append(task)
        return found

    async def survives_rebase(self, e: TaskPublish) -> bool:
        """Whether the branch's merges hold nothing of their own, such as the mending of a conflict."""
        return not await branches.has_work_in_merges(await self._repository(), e.tip, e.head)

    async def unsettled(self, *, since: float) -> list[PullTask]:
        """The tasks that have ended since then, and whose pull requests no worker has yet `settled`."""
        connection = await self._connect()
        found = await connection.store.read(with_unsettled_pulls, since)
        return [pull_task(task, review=connection.options.review) for task in found]

    async def settled(self, task: PullTask) -> None:
        await (await self._connect()).store.apply(task.id, h.PullSettled(str(task.link)))

    async def base_of(self, task: PullTask) -> str | None:
        """The commit of the target that its branch is built on, and on which CI has therefore run."""
        repo = await self._repository()
        head = await repo.fetch_branch(task.branch)
        await repo.tip()
        return head and await repo.fork_point(head)

    async def pause_for_token(self, why: str) -> None:
        connection = await self._connect()
        await connection.store.transact(holds.pause, Reason("forge-auth", why), self._by)

    async def _merged_as(self, task: PullTask, tip: str) -> str | None:
        """A commit of the target that has all of its work, if there is one."""
        repo, row = await self._repository(), await self._row(task)
        if task.head and await repo.contains(tip, task.head):
            return task.head
        if not (task.head and row.base and row.work and await repo.obtain(row.work, row.ref)):
            return None
        # This is asked of each pull request when the target moves, and takes no process.
        if (await repo.changed_paths(row.base, row.work)).isdisjoint(await repo.changed_paths(row.base, tip)):
            return None
        return tip if await branches.lacks_nothing(repo, row, tip) else None

    async def _tell(self, task: PullTask, news: h.FromForge) -> bool:
        store = (await self._connect()).store
        return isinstance(await store.apply(task.id, replace(news, by=self._by, seen=task.work)), Task)

    async def _row(self, task: PullTask) -> Task:
        return await (await self._connect()).store.read(get, task.id)

    async def _connect(self) -> Connection:
        if self._connection is None:
            connected = await self._api.emit(Connect())
            if connected.connection is None:
                raise Refused("no factory is loaded, so there is no queue")
            self._connection, self._by = connected.connection, connected.by
        return self._connection

    async def _repository(self) -> Repository:
        connection = await self._connect()
        if self._repo is None:
            self._repo = (await self._api.emit(Connect())).repo
        if self._repo is None:
            target = await connection.store.read(stored_target)
            self._repo = await Repository.find(connection.api, connection.options, target)
        return self._repo
