"""Keeps issues and their tasks in step."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from treadle_plugins import OperatorCommands, PullTask, Refused
from treadle_plugins.forge import inert, intake
from treadle_plugins.forge.comments import Comments, is_asking
from treadle_plugins.forge.desk import Desk, issue_of, task_id_of
from treadle_plugins.forge.memory import Memory
from treadle_plugins.forge.protocol import Issue
from treadle_plugins.forge.pulls import FINISHED, Pulls


@dataclass(frozen=True)
class _Followed:
    seen: str | None = None
    """The issue's stamp and its task's moment, when it was last looked at."""
    is_edited: bool = False
    is_closed: bool = False
    """Whether its closing after a merge has been seen to."""


class Issues:
    """Owns the memory of each issue that has the label, or whose task has yet to be shown as finished."""

    def __init__(self, desk: Desk, comments: Comments, pulls: Pulls) -> None:
        self._desk, self._comments, self._pulls = desk, comments, pulls
        self._followed = Memory(desk.api, desk.scope, _Followed)

    @property
    def task_ids(self) -> list[str]:
        return [task_id_of(int(number)) for number in self._followed]

    def follow(self, number: int) -> None:
        self._followed[str(number)] = self._followed[str(number)]

    async def poll(self, labelled: Sequence[tuple[Issue, str | None]], tasks: Mapping[str, PullTask]) -> None:
        """`labelled` has each issue with its stamp."""
        desk = self._desk
        for issue, stamp in labelled:
            task, known = tasks.get(task_id_of(issue.number)), self._followed[str(issue.number)]
            seen = stamp and f"{stamp} {task.since if task and _expects_news(task) else ''}"
            if seen is None or seen != known.seen:
                with desk.apart(f"Issue {issue.number}"):
                    self._followed[str(issue.number)] = known  # A crash may come once the task is filed.
                    is_edited = await self._look_at(issue, task)
                    self._followed[str(issue.number)] = replace(known, seen=seen, is_edited=is_edited)
        numbers = {*map(int, self._followed), *filter(None, map(issue_of, tasks.values()))}
        for number in sorted(numbers - {issue.number for issue, _ in labelled}):
            with desk.apart(f"Issue {number}"):
                await self._let_go(number, tasks.get(task_id_of(number)))

    async def show(self, tasks: Mapping[str, PullTask]) -> None:
        for task in tasks.values():
            if number := issue_of(task):
                with self._desk.apart(f"Issue {number}"):
                    await self._show(number, task)

    async def _look_at(self, issue: Issue, task: PullTask | None) -> bool:
        """Gives whether the issue's text is no longer the task's."""
        try:
            if task is None:
                await self._file(issue.number)
                return False
            if issue_of(task) is None:
                raise intake.Untrusted(f"Another task has the id `{task.id}`.")
            if is_asking(task):
                await self._comments.take_replies(issue.number, task)
            elif task.state == "cancelled" and task.cause == "withdrawn":
                return await self._revive(issue.number, task)
        except intake.Untrusted as why:
            self._desk.api.observe("issue-refused", issue=issue.number, reason=str(why))
            if task is None or issue_of(task) is None:
                await self._comments.show_refusal(issue.number, str(why))
            else:
                await self._comments.show_task(issue.number, replace(task, reason=str(why)))
            return False
        return task.text not in (intake.text_of(issue, by_a_writer=flag) for flag in (True, False))

    async def _file(self, number: int) -> None:
        if issue := await intake.vetted(self._desk, number):
            text, labels = await self._text_of(issue), [f"issue={number}"]
            try:
                await OperatorCommands(self._desk.api).add(text, task_id=task_id_of(number), labels=labels)
            except Refused as refusal:
                raise intake.Untrusted(f"The queue did not take it:\n\n{inert.block(str(refusal))}") from None

    async def _revive(self, number: int, task: PullTask) -> bool:
        """It was closed or had lost its label, and is wanted again."""
        if issue := await intake.vetted(self._desk, number):
            commands, text = OperatorCommands(self._desk.api), await self._text_of(issue)
            with suppress(Refused):  # A person has seen to it meanwhile.
                if text != task.text:
                    await commands.edit(task.id, text=text)
                await commands.retry(task.id)
        return False

    async def _text_of(self, issue: Issue) -> str:
        return intake.text_of(issue, by_a_writer=await self._desk.can_write(issue.author))

    async def _let_go(self, number: int, task: PullTask | None) -> None:
        """The issue was not among the labelled ones."""
        desk = self._desk
        issue = await desk.forge.issue(number)
        if issue and issue.is_open and issue.has_label(desk.options.label):
            return  # The list has shifted between two of its pages.
        if task and issue_of(task) and task.state not in FINISHED:
            # A merge closes the issue too, and may have come since the pull requests were listed.
            if not await self._pulls.has_ended(task):
                how = "deleted" if issue is None else "unlabelled" if issue.is_open else "closed"
                await desk.factory.withdraw(task, f"Its issue was {how}.")
            task = (await desk.factory.tasks([task.id]))[task.id]
            if task.state not in FINISHED:
                return  # It is being pushed at this moment.
        if issue and task and issue_of(task):
            await self._show(number, task)
        del self._followed[str(number)]
        self._comments.forget(number)

    async def _show(self, number: int, task: PullTask) -> None:
        forge, known = self._desk.forge, self._followed[str(number)]
        if task.state == "merged" and not known.is_closed:
            # The forge closes it only for a merge into the default branch. Once the comment tells of the
            # merge, an open issue is one that a person has reopened.
            if await self._comments.shown_state(number) != "merged":
                issue = await forge.issue(number)
                if issue and issue.is_open:
                    await forge.close_issue(number)
            known = replace(known, is_closed=True)
        await self._comments.show_task(number, task, is_edited=known.is_edited)
        if known != self._followed[str(number)]:
            self._followed[str(number)] = known


def _expects_news(task: PullTask) -> bool:
    return is_asking(task) or task.state == "cancelled"
