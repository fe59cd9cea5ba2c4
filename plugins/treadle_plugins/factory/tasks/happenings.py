"""All that can happen to a task. `transitions` says what each makes of it."""

import json
from dataclasses import dataclass
from typing import ClassVar

from treadle_plugins.factory.tasks.model import PendingCall, Work
from treadle_plugins.factory.tasks.reasons import Reason


@dataclass(frozen=True, kw_only=True)
class Command:
    """What a person or a plugin does."""

    name: ClassVar[str]
    by: str = ""
    text: str = ""
    work: Work | None = None
    """The person's own commits, from which the task goes on."""

    @property
    def summary(self) -> str:
        """For the history."""
        return self.text


@dataclass(frozen=True, kw_only=True)
class Approve(Command):
    name = "approve"
    seen: str | None = None
    """The commit that the approval is for."""

    @property
    def summary(self) -> str:
        return self.seen or ""


class Reject(Command):
    name = "reject"


@dataclass(frozen=True, kw_only=True)
class Answer(Command):
    name = "answer"
    call_id: str | None = None


class Retry(Command):
    name = "retry"


class Send(Command):
    name = "send"


class Take(Command):
    name = "take"


@dataclass(frozen=True, kw_only=True)
class Return(Command):
    name = "return"
    is_empty: bool = False
    """Whether the branch changes nothing, so that there is nothing to gate."""


class MarkDone(Command):
    name = "done"


class Cancel(Command):
    name = "cancel"


@dataclass(frozen=True, kw_only=True)
class Edit(Command):
    """None, or an empty `text`, leaves a value as it is. An empty model or backend means the default."""

    name = "edit"
    after: tuple[str, ...] | None = None
    priority: int | None = None
    model: str | None = None
    backend: str | None = None
    labels: tuple[str, ...] | None = None
    review: bool | None = None

    @property
    def summary(self) -> str:
        names = ("after", "priority", "model", "backend", "labels", "review")
        given = {name: getattr(self, name) for name in names} | {"text": self.text or None}
        changes = {name: value for name, value in given.items() if value is not None}
        return json.dumps(changes, ensure_ascii=False)


COMMANDS = (Approve, Reject, Answer, Retry, Send, Edit, Take, Return, MarkDone, Cancel)


@dataclass(frozen=True, kw_only=True)
class FromForge(Command):
    """What a plugin has seen on a task's pull request, or on its issue."""

    seen: str | None = None
    """The work that the plugin knew of. The task may have other work by now."""


@dataclass(frozen=True, kw_only=True)
class SendBack(FromForge):
    name = "send-back"
    keys: tuple[str, ...] = ()
    headline: str = ""

    @property
    def summary(self) -> str:
        return self.headline


@dataclass(frozen=True, kw_only=True)
class Reply(FromForge):
    name = "answer"
    key: str = ""


@dataclass(frozen=True, kw_only=True)
class Recheck(FromForge):
    name = "recheck"
    with_target: bool = False


class Remark(FromForge):
    name = "remark"


@dataclass(frozen=True, kw_only=True)
class Withdraw(FromForge):
    name = "cancel"
    is_pull_closed: bool = False


@dataclass(frozen=True, kw_only=True)
class PullMerged(FromForge):
    name = "merge"
    commit: str = ""
    is_whole: bool = False
    """Whether what was merged has all that was pushed."""
    lacking: tuple[str, ...] = ()
    """The files in which the target lacks the task's change all the same."""
    has_work: str | None = None
    """A work of the task that the target is known to have in full, whether or not the factory pushed it."""


@dataclass(frozen=True)
class Report:
    """What the job that holds a task says. It may come twice, or late from a worker taken for dead."""

    job: str


@dataclass(frozen=True)
class Progressed(Report):
    text: str


@dataclass(frozen=True)
class CallWaits(Report):
    call: PendingCall


@dataclass(frozen=True)
class CallEnded(Report):
    call_id: str


@dataclass(frozen=True)
class Summarised(Report):
    text: str


@dataclass(frozen=True)
class CaughtUp(Report):
    """The work now has what people have pushed to its branch, up to `head`."""

    work: Work
    head: str
    conflicts: tuple[str, ...]


@dataclass(frozen=True)
class AgentEnded(Report):
    last_words: str
    conversation: str | None
    notes_read: int


@dataclass(frozen=True)
class Passed(Report):
    """The work has passed its gate. The same job goes on to the `task.merge` hooks."""

    work: Work


@dataclass(frozen=True)
class Ending(Report):
    """The job is over, and lets go of the task."""

    reason: Reason | None = None


class Allowed(Ending):
    """The `task.merge` hooks allow the work. With a reason, they ask for a person's review."""


@dataclass(frozen=True)
class AllowedForPull(Ending):
    """They allow it, and any review that they ask for takes place on a pull request."""

    concerns: tuple[str, ...] = ()


class Undecided(Ending):
    """The `task.merge` hooks could not tell."""


class Unchanged(Ending):
    """There is nothing to land."""


class Failed(Ending):
    """The agent's fault, and the only ending that uses up an attempt."""


class Asked(Ending):
    """The agent has a question."""


class Postponed(Ending):
    """The agent waits for another task, which its own now comes after."""


class Stuck(Ending):
    """Another attempt would not help."""


class Errored(Ending):
    """The backend or the slot failed."""


class Interrupted(Ending):
    """Nothing was found out about the task."""


@dataclass(frozen=True)
class Finding:
    """What the merge queue has found out about `work`. The task may have other work by now."""

    work: str


@dataclass(frozen=True)
class Blocked(Finding):
    reason: Reason | None


@dataclass(frozen=True)
class MessageRefused(Finding):
    words: str
    is_certain: bool
    """Whether the command is known to accept some message, so that the fault is in this one."""


@dataclass(frozen=True)
class Conflicted(Finding):
    paths: tuple[str, ...]


@dataclass(frozen=True)
class TurnedDown(Finding):
    """The gate of its merge, or the remote, has said no to this very work."""

    reason: Reason


class Redundant(Finding):
    """The target has the change already."""


class Unapproved(Finding):
    """It needs an approval, and has none that can be trusted."""


@dataclass(frozen=True)
class LandingBegun(Finding):
    """The target is about to move, so it is too late for a person to stop the task."""

    job: str
    worker: str


@dataclass(frozen=True)
class PushBegun(Finding):
    """Its branch is about to move to `commit`, and its pull request to be opened or merged."""

    job: str
    worker: str
    known: str
    """The commit of the branch that the work is known to have."""
    commit: str


@dataclass(frozen=True)
class Published(Finding):
    link: str
    head: str
    remark: str


class Overtaken(Finding):
    """Its branch has commits that the work lacks."""


@dataclass(frozen=True)
class Withheld(Finding):
    """A hook lets it be pushed only once a person has approved it here."""

    why: str


@dataclass(frozen=True)
class Unpushable(Finding):
    """Only a person can make its branch take it."""

    reason: Reason


@dataclass(frozen=True)
class Started:
    job: str
    worker: str


@dataclass(frozen=True)
class Saved:
    job: str
    work: Work


@dataclass(frozen=True)
class Omitted:
    """A slot held something that does not land, and the task goes on without it."""

    reason: Reason


@dataclass(frozen=True)
class Landed:
    """Whatever has happened to the task meanwhile, its commit is on the target."""

    commit: str


@dataclass(frozen=True)
class Charged:
    cost: float


@dataclass(frozen=True)
class Flaked:
    """A gate of its merge failed, and then passed."""


@dataclass(frozen=True)
class RefDeleted:
    ref: str


@dataclass(frozen=True)
class PullSettled:
    """The task has ended, and its pull request has been seen to."""

    link: str


_Fact = Started | Saved | Omitted | Landed | Charged | Flaked | RefDeleted | PullSettled
Happening = Command | Report | Finding | _Fact
