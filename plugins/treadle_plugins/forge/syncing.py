"""One pass that brings the forge and the queue into step, whatever state either is in."""

from treadle import TreadleError
from treadle_plugins import FactorySync, Synced
from treadle_plugins.forge.comments import Comments
from treadle_plugins.forge.desk import Desk, issue_of, task_id_of
from treadle_plugins.forge.issues import Issues
from treadle_plugins.forge.protocol import BadToken, Outage
from treadle_plugins.forge.pulls import MAY_REOPEN, Pulls


class Syncer:
    def __init__(self, desk: Desk) -> None:
        comments = Comments(desk)
        self.desk, self.pulls = desk, Pulls(desk, comments)
        self._issues = Issues(desk, comments, self.pulls)

    async def check_access(self) -> None:
        """Before a loop starts, so that no agent is paid for work that could not be pushed."""
        desk, options = self.desk, self.desk.options
        try:
            access = await desk.forge.access()
            if not access.can_push:
                raise BadToken(
                    f"{options.token_variable} is of {access.login}, who cannot write to {options.repo}."
                )
            for note in access.notes:
                desk.api.session.tell(f"forge: {note}")
        except BadToken as error:
            desk.api.session.tell(str(error))
            await desk.factory.pause_for_token(str(error))
        except TreadleError:
            return  # The first poll tells of it.

    async def sync(self, e: FactorySync) -> Synced:
        desk, wait = self.desk, self.desk.options.poll
        desk.start_afresh()
        try:
            if e.polls:
                await self._adopt_ended_tasks()
                await self._poll(e.target)
            tasks = await desk.factory.tasks(self._task_ids())
            await self.pulls.show(tasks, e.target)
            await self._issues.show(tasks)
        except TreadleError as error:
            desk.troubles.append(str(error))
            if isinstance(error, BadToken):
                await desk.factory.pause_for_token(str(error))
            elif isinstance(error, Outage):
                wait = max(wait, error.wait)
        return Synced(poll_in=wait, trouble="\n".join(desk.troubles))

    async def _poll(self, target: str) -> None:
        desk, label = self.desk, self.desk.options.label
        labelled = [(issue, desk.stamp(issue.updated)) for issue in await desk.forge.labelled_issues(label)]
        ids = [*self._task_ids(), *(task_id_of(issue.number) for issue, _ in labelled)]
        # Pull requests come first, so that an issue which a merge has closed cancels nothing.
        await self.pulls.poll(await desk.factory.tasks(ids), target)
        await self._issues.poll(labelled, await desk.factory.tasks(ids))

    async def _adopt_ended_tasks(self) -> None:
        """The worker that knew of a task's pull request or issue may be gone before it has seen to them."""
        watched = set(self.pulls.task_ids)
        for task in await self.desk.factory.unsettled(since=self.desk.now - MAY_REOPEN):
            if task.id not in watched:
                self.pulls.watch(task.id)
                if number := issue_of(task):
                    self._issues.follow(number)

    def _task_ids(self) -> list[str]:
        return [*self._issues.task_ids, *self.pulls.task_ids]
