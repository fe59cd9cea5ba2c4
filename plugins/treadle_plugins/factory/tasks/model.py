"""A task as it is stored."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from treadle_plugins.factory.tasks.reasons import Reason


class State(StrEnum):
    QUEUED = "queued"
    WORKING = "working"
    CHECKING = "checking"
    REVIEW = "review"
    MERGING = "merging"
    PARKED = "parked"
    TAKEN = "taken"
    MERGED = "merged"
    NO_CHANGE = "no-change"
    DONE = "done"
    CANCELLED = "cancelled"

    @property
    def shown(self) -> str:
        """As `status` and the log name it. To them, the `task.merge` hooks are part of the attempt."""
        return "working" if self is State.CHECKING else self.value


FREEING = (State.MERGED, State.NO_CHANGE, State.DONE)
"""The tasks that come after one of these may start."""
FINISHED = (*FREEING, State.CANCELLED)
OPEN = tuple(state for state in State if state not in FINISHED)
UNDER_WAY = (State.WORKING, State.CHECKING, State.REVIEW, State.MERGING)
ENDINGS = (*FINISHED, State.PARKED)
"""The states for which `task.end` is raised."""


@dataclass(frozen=True)
class Note:
    """Something that a person has told a task. Every later agent reads it."""

    kind: Literal["advice", "answer", "rejection", "message", "hand-back", "verbatim"]
    text: str
    question: str = ""


@dataclass(frozen=True)
class PendingCall:
    """A tool call of the task's agent that waits for a person's yes."""

    id: str
    tool: str
    question: str
    answer: str | None = None


@dataclass(frozen=True)
class Work:
    """The change from `base` to `commit`, which `ref` keeps from being pruned."""

    ref: str | None
    base: str
    commit: str


@dataclass(frozen=True, kw_only=True)
class Pushed:
    """What is known of a task's branch on the remote, from which its pull request is made."""

    head: str = ""
    """The newest commit there whose changes the task's work has too."""
    pushing: str = ""
    """A commit that was about to be pushed. After a crash, only the remote knows whether it was."""
    work: str = ""
    """The work that the pull request shows."""
    wants_target: bool = False
    """Whether the target is to be merged into the branch, even if the work is the same."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Task:
    seq: int = 0
    """Its place in the order of filing."""
    id: str
    text: str
    first_text: str | None = None
    """Once its text or its `after` is edited, the text that it was filed with. Filing that adds nothing."""
    priority: int = 0
    model: str | None = None
    backend: str | None = None
    labels: tuple[str, ...] = ()
    review: bool = False

    state: State = State.QUEUED
    reason: Reason | None = None
    since: float = 0
    """When it came into its state."""
    not_before: float = 0
    """When the `task.merge` hooks, which could not tell, are asked again."""
    gate_first: bool = False
    """Whether its next run is only the gate, with no agent."""
    contested: tuple[str, ...] = ()
    """The paths in which it has conflicted, and for which it takes turns with other tasks."""

    notes: tuple[Note, ...] = ()
    notes_read: int = 0
    feedback: Reason | None = None
    """What went wrong last, for the next agent."""
    last_words: str = ""
    summary: str = ""
    """What an agent last gave to `report_summary`."""
    conversation: str | None = None
    """The id of the agent whose conversation the next one may carry on."""

    attempts: int = 0
    failures: int = 0
    conflicts: int = 0
    errors: int = 0
    """Of the backend or the slot."""
    undecided: int = 0
    """How often in a row the `task.merge` hooks could not tell."""
    flakes: int = 0
    cost: float | None = None

    ref: str | None = None
    base: str | None = None
    work: str | None = None
    """The work so far is the change from `base` to this commit."""
    approved: str | None = None
    """The `work` that a person has approved."""
    commit: str | None = None
    """The commit on the target."""

    link: str | None = None
    """Its pull request."""
    pushed: Pushed | None = None
    concerns: tuple[str, ...] = ()
    """Why the `task.merge` hooks want a person's approval, which may then be given on the pull request."""
    handled: tuple[str, ...] = ()
    """A key for each piece of feedback that has been acted on, so that none is acted on twice."""

    job: str | None = None
    """The attempt, check or landing that holds the task. Whatever another job reports is ignored."""
    worker: str | None = None
    progress: str = ""
    calls: tuple[PendingCall, ...] = ()

    @property
    def title(self) -> str:
        return title(self.text)

    @property
    def branch(self) -> str:
        """Where a person who takes the task over finds its work, and where a pull request comes from."""
        return f"treadle/{self.id}"

    @property
    def is_published(self) -> bool:
        """Whether it has a pull request that shows its newest work."""
        return bool(self.link and self.pushed and self.pushed.work == self.work)

    @property
    def may_be_opened(self) -> bool:
        """Whether it has no link, although a try that was cut short may have opened a pull request."""
        return self.link is None and bool(self.pushed and self.pushed.pushing)

    def needs_approval(self, *, by_option: bool) -> bool:
        return by_option or self.review or bool(self.concerns)

    def released(self) -> "Task":
        """With no job holding it."""
        return replace(self, job=None, worker=None, progress="", calls=())

    @property
    def has_unread_notes(self) -> bool:
        return self.notes_read < len(self.notes)

    @property
    def open_calls(self) -> list[PendingCall]:
        return [call for call in self.calls if call.answer is None]


def title(text: str, width: int = 72) -> str:
    line = " ".join(text.partition("\n")[0].split())
    return line if len(line) <= width else f"{line[: width - 3]}..."
