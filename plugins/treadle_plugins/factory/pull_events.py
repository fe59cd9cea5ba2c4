"""The events through which a plugin makes tasks land by pull request."""

from collections.abc import Sequence
from dataclasses import dataclass

from treadle import Event, Verdict, event


@dataclass(frozen=True, kw_only=True)
class Route:
    by_pull_request: bool = False
    """Whether work is pushed to a branch of its own, and not to the target."""
    deny: str | None = None
    """Why the loop must not start."""


@event("factory.start", result=Route)
class FactoryStart(Event[Route]):
    """A loop is about to start, and has not yet asked the remote for anything."""

    remote: str | None


@dataclass(frozen=True, kw_only=True)
class Synced:
    poll_in: float | None = None
    """Seconds until the next poll."""
    trouble: str = ""
    """What kept the plugin from doing all of it."""


@event("factory.sync", result=Synced)
class FactorySync(Event[Synced]):
    """Time to bring the queue and the forge into step. Of all workers, one at a time raises it."""

    target: str
    polls: bool
    """Whether to look for news on the forge. If not, it is the tasks that have changed."""


@event("task.push", result=Verdict, acts=True, fixed=("paths", "is_approved"))
class TaskPush(Event[Verdict]):
    """A commit is about to be pushed to the task's branch. A denial makes it wait for a local approval."""

    task_id: str
    message: str
    """The commit's. A hook may rewrite it."""
    paths: Sequence[str]
    """The files of which it brings a version that neither the target nor the branch has."""
    is_approved: bool


@dataclass(frozen=True, kw_only=True)
class PullTask:
    """A task, as a plugin for pull requests needs it."""

    id: str
    text: str
    labels: Sequence[str]
    state: str
    since: float
    cause: str
    detail: str
    """The part of its reason that is somebody else's words, such as an agent's question."""
    reason: str
    summary: str
    """What its agent said of the work."""
    cost: float | None
    attempts: int
    branch: str
    link: str | None
    work: str | None
    head: str | None
    """The commit of its branch that has passed the gate, while that has its newest work."""
    commit: str | None
    concerns: Sequence[str]
    """Why `task.merge` hooks, such as that of `protect`, have asked for a review."""
    lacks_approval: bool
    """Whether it may land only by a person's word, and nobody has given that here."""
    handled: Sequence[str]
    former_links: Sequence[str] = ()
    """The pull requests that it had before a retry."""
    may_be_opened: bool = False
    """Whether it has no link, although a try that was cut short may have opened a pull request."""


@dataclass(frozen=True, kw_only=True)
class Published:
    link: str | None = None
    """The pull request. Without one, the task waits, and the event is raised again."""
    remark: str = ""
    """For `status`: what the pull request waits for, or why there is none."""
    merged_as: str | None = None
    """The commit on the target, if the plugin has merged it."""


@event("task.publish", result=Published)
class TaskPublish(Event[Published]):
    """The task's branch is at `head`, which has passed the gate as merged onto the target's `tip`."""

    task: PullTask
    target: str
    tip: str
    head: str
    is_new_head: bool
    """Whether the pull request has yet to be seen with it, so that CI may not have begun."""
    message: str
    """For the whole work as one commit."""
    left_out: Sequence[str] = ()
    """A line for each thing that its agents have left in their slots, and that the work went on without."""
