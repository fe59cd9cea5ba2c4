"""Landing by pull request: the work goes to the task's own branch, and a plugin does the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from treadle import Api, TreadleError, Verdict
from treadle_plugins.factory.events import CannotTell
from treadle_plugins.factory.landing import approvals, branches
from treadle_plugins.factory.landing.commits import Committer
from treadle_plugins.factory.landing.protocol import Outdated, Settled
from treadle_plugins.factory.landing.refusals import Refusals
from treadle_plugins.factory.landing.stack import Layer, Round
from treadle_plugins.factory.pull_events import TaskPublish, TaskPush
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.store import history
from treadle_plugins.factory.store.tasks import TaskStore, get
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import Task
from treadle_plugins.factory.tasks.pull_view import pull_task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.transitions import Refusal


@dataclass(kw_only=True)
class OntoBranch:
    """Owns where each branch stood when its task was admitted. No push is forced, so that is enough."""

    api: Api
    store: TaskStore
    repo: Repository
    committer: Committer
    worker: str
    takes_stacks: bool = False
    _heads: dict[str, str | None] = field(default_factory=dict)
    _refusals: Refusals = field(default_factory=Refusals)

    async def admits(self, round: Round, task: Task, tip: str) -> bool:
        assert task.work
        head = self._heads[task.id] = await self.repo.fetch_branch(task.branch)
        known = head and await branches.known_head(self.repo, task, head)
        if head is None or known == head:
            return True
        if not known and (await branches.merged_into(self.repo, head, tip)).gives(await self.repo.tree(tip)):
            return True  # It is left from a pull request that was merged long ago.
        if not known and await self.repo.git("rev-list", "-1", "--grep=^Treadle-Work: ", f"{tip}..{head}"):
            await round.report(task.id, h.Unpushable(task.work, Reason("branch-taken", subject=task.branch)))
        else:
            await round.report(task.id, h.Overtaken(task.work))
        return False

    async def land(self, job: str, round: Round, tip: str, stack: Sequence[Layer]) -> None:
        (layer,) = stack
        task, old = await self.store.read(get, layer.task_id), self._heads.pop(layer.task_id)
        if task.work != layer.work:
            raise Outdated
        is_approved = await approvals.is_recorded(self.repo, task)
        head = await self._next_head(round, task, tip, layer, old, is_approved=is_approved)
        begun = h.PushBegun(layer.work, job, self.worker, old or "", head)
        if isinstance(await self.store.apply(task.id, begun), Refusal):
            raise Outdated
        try:
            if head != old:
                await self._push(round, task, tip, layer, head)
            # An agent may be able to write the row, so an approval counts only with its proof.
            vouched = task if is_approved else replace(task, approved=None)
            await self._publish(round, vouched, tip, layer, head)
        except (TreadleError, OSError, Settled):
            await self.store.apply(task.id, h.Interrupted(job))
            raise

    async def _next_head(
        self, round: Round, task: Task, tip: str, layer: Layer, old: str | None, *, is_approved: bool
    ) -> str:
        """A commit that adds the work to the branch, or the `old` one if that has it."""
        parents, tree = [tip], await self.repo.tree(layer.commit)
        with_target = tree
        if old and not await self.repo.contains(tip, old):
            is_behind = not await self.repo.contains(old, tip)
            wants_target = is_behind and task.pushed is not None and task.pushed.wants_target
            merged = await branches.merged_into(self.repo, old, tip)
            if not wants_target and merged.gives(tree):
                return old
            parents = [old, tip] if is_behind else [old]
            if is_behind:
                with_target = await branches.without_conflicts(self.repo, merged, tree)
        paths = await self.repo.changed_paths(tip, layer.commit)
        paths &= await self.repo.changed_paths(parents[0], layer.commit)
        e = TaskPush(
            task_id=task.id,
            message=await self._message(round, task, layer),
            paths=sorted(paths),
            is_approved=is_approved,
        )
        message = await self._ask_hooks(round, e, layer)
        # A rebase drops a merge with all that is in it, so new work gets its own commit.
        if with_target != tree:
            words = f"Merge branch '{self.repo.target}' into {task.branch}"
            parents = [await self._commit(words, with_target, parents)]
        return await self._commit(message, tree, parents)

    async def _message(self, round: Round, task: Task, layer: Layer) -> str:
        """That of a later round tells only of the commits that are new."""
        earlier = task.pushed.work if task.pushed and task.link else ""
        if not (earlier and await self.repo.contains(layer.work, earlier)):
            return await self.repo.message_of(layer.commit)
        message = await self.committer.message(replace(task, base=earlier, text=task.title))
        if not isinstance(message, str):
            await round.report(task.id, message)
            raise Settled
        return message

    async def _ask_hooks(self, round: Round, e: TaskPush, layer: Layer) -> str:
        """Gives the message as they leave it."""
        messages: list[str] = []

        async def core(e: TaskPush) -> Verdict:
            messages.append(e.message)
            return Verdict()

        delivery = await self.api.deliver(e, core)
        denial = delivery.result.deny
        if denial is None and messages:
            return messages[-1]
        if delivery.failures or isinstance(delivery.result, CannotTell) or e.is_approved:
            raise TreadleError(denial)
        await round.report(e.task_id, h.Withheld(layer.work, denial or ""))
        raise Settled

    async def _commit(self, message: str, tree: str, parents: Sequence[str]) -> str:
        flags = [word for parent in parents for word in ("-p", parent)]
        if self.committer.options.sign:
            flags.append("-S")
        return await self.repo.git("commit-tree", *flags, tree, stdin=f"{message}\n")

    async def _push(self, round: Round, task: Task, tip: str, layer: Layer, head: str) -> None:
        try:
            await self.repo.push(head, f"refs/heads/{task.branch}")
        except TreadleError as error:
            parent = await self.repo.git("rev-parse", f"{head}^")
            refusal = await self._refusals.of_content(self.repo, round, task.branch, parent, [layer], error)
            if refusal is None:
                raise
            reason = Reason("push-refused", refusal.words)
            # An agent would only take out what a person has approved, such as a workflow.
            finding = h.Unpushable if task.approved else h.TurnedDown
            await round.report(task.id, finding(layer.work, reason))
            raise Settled from None
        self.api.observe("push", taskId=task.id, branch=task.branch, commit=head, tip=tip)

    async def _publish(self, round: Round, task: Task, tip: str, layer: Layer, head: str) -> None:
        shown = pull_task(task, review=self.committer.options.review)
        e = TaskPublish(
            task=shown,
            target=self.repo.target,
            tip=tip,
            head=head,
            is_new_head=shown.head != head,
            message=await self.repo.message_of(layer.commit),
            left_out=await self.store.read(history.omissions, task.id),
        )
        published = await self.api.emit(e)
        if published.link is None:
            raise TreadleError(published.remark or "No plugin opened a pull request for it.")
        await round.report(task.id, h.Published(layer.work, published.link, head, published.remark))
        commit = published.merged_as
        # If some of the work is lacking there, the next poll says so.
        is_on_target = commit and await self.repo.contains(await self.repo.tip(), commit)
        if commit and is_on_target and await branches.lacks_nothing(self.repo, task, commit):
            await round.report(task.id, h.Landed(commit))
