"""Why a task stands as it does, or the loop starts nothing: a kind and its data, but no sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from treadle_plugins.factory.tasks.drafts import storable

MAX_DETAIL = 25_000

Kind = Literal[
    # How an attempt ended.
    "ended",
    "timeout",
    "markers",
    "secret",
    "question",
    "unchanged",
    "gave-up",
    "waited",
    "unread",
    "interrupted",
    "gate-red",
    "gate-hangs",
    "gate-unknown",
    "spawn-denied",
    "spawn-error",
    "backend-error",
    "refusal",
    "slot-error",
    "hook-error",
    "left-out",
    "was-left-out",
    "omitted",
    "foreign-result",
    # What the `task.merge` hooks said.
    "denied",
    "undecided",
    "review",
    # What the merge queue found.
    "conflict",
    "message-refused",
    "merge-red",
    "push-refused",
    "branch-refused",
    "redundant",
    "dropped",
    "turn",
    "absent",
    "rebase",
    "unfinished",
    "unmerged",
    "overlap",
    "landing-error",
    # What has happened on a pull request, or on its branch.
    "pull-request",
    "unpushed",
    "feedback",
    "overtaken",
    "branch-conflict",
    "branch-taken",
    "merged-early",
    "merged-without",
    "pull-closed",
    "withdrawn",
    # What a person did, or has yet to do.
    "proposed",
    "rejected",
    "taken",
    "done",
    "cancelled",
    "call",
    # Why nothing starts.
    "paused",
    "max-cost",
    "auth",
    "model",
    "brakes",
    "spawns-denied",
    "pushes-refused",
    "forge-auth",
    "rate-limit",
    "breaker",
    "target-red",
    "target-error",
    "no-loop",
    # What else an open task waits for.
    "after",
    "after-stopped",
    "slot",
    "saving",
    "agent",
    "hooks",
    "merge-queue",
    # Words that came whole from elsewhere, such as state of format 1.
    "verbatim",
]


@dataclass(frozen=True)
class Reason:
    kind: Kind
    detail: str = ""
    """Somebody else's words: an agent's, a gate's, a hook's or git's."""
    subject: str = ""
    """One short value that the kind is about, such as a person, a backend or a folder."""
    names: Sequence[str] = ()
    """Paths, or the ids of tasks."""

    def __post_init__(self) -> None:
        vars(self).update(detail=storable(self.detail[-MAX_DETAIL:]), names=tuple(self.names))
