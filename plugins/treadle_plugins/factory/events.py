"""The events of a task's life."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from treadle import Event, Verdict, event


@dataclass(frozen=True, kw_only=True)
class Added:
    """With no `task_id`, it is a denial."""

    task_id: str | None = None
    deny: str | None = None

    def __post_init__(self) -> None:
        if self.task_id is None and self.deny is None:
            vars(self)["deny"] = "No factory is loaded, so the task was not filed."


@event("task.add", result=Added, acts=True)
class TaskAdd(Event[Added]):
    """Files a task. Filing the same id and text again adds nothing."""

    text: str
    task_id: str | None = None
    after: Sequence[str] = ()
    priority: int = 0
    """Higher starts first."""
    model: str | None = None
    backend: str | None = None
    labels: Sequence[str] = ()
    review: bool = False
    """Whether its work waits for a person's approval before it lands."""

    def __post_init__(self) -> None:
        for name in ("after", "labels"):
            given = getattr(self, name)
            vars(self)[name] = (given,) if isinstance(given, str) else tuple(given or ())


@event("task.start")
class TaskStart(Event[None]):
    """The slot is ready, and the agent is about to start."""

    task_id: str
    text: str
    attempt: int
    slot: Path


@event("task.merge", result=Verdict)
class TaskMerge(Event[Verdict]):
    """The change from `base` to `commit` has passed its gate. A denial goes back to an agent."""

    task_id: str
    text: str
    slot: Path
    base: str
    commit: str


@event("task.end")
class TaskEnd(Event[None]):
    """The task is merged, no-change, parked or cancelled."""

    task_id: str
    state: str
    reason: str = ""
    commit: str | None = None
