"""The events of a task's life."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from treadle import Event, Model, TurnError, Verdict, event
from treadle_plugins.gate import GateResult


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
    parked: bool = False
    """Whether it waits for a person's approval before it starts."""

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


@dataclass(frozen=True, kw_only=True)
class Worked:
    """How one agent did, in a slot of its own."""

    outcome: str = ""
    """Its last turn's. `done` means that the gate has passed, and `denied` that it was not let start."""
    answer: str = ""
    reason: str = ""
    error: TurnError | None = None
    agent_id: str | None = None
    slot: Path | None = None
    base: str | None = None
    commit: str | None = None
    """With the outcome `done`, the work is the change from `base` to this commit."""


@event("task.work", result=Worked, acts=True, fixed=("text", "attempt", "labels"))
class TaskWork(Event[Worked]):
    """The agent's part of an attempt. Each `next` runs one agent, and a hook returns the result to keep."""

    task_id: str
    text: str
    attempt: int
    prompt: str
    labels: Sequence[str] = ()
    backend: str | None = None
    model: Model | None = None


@dataclass(frozen=True, kw_only=True)
class CannotTell(Verdict):
    """A `task.merge` hook's answer that passes nothing and blames nobody. It is asked again later."""

    deny: str | None = "It gave no reason."


@event("task.merge", result=Verdict)
class TaskMerge(Event[Verdict]):
    """The change from `base` to `commit` has passed its gate. A denial goes back to an agent."""

    task_id: str
    text: str
    slot: Path
    base: str
    commit: str
    labels: Sequence[str] = ()
    review: Sequence[str] = ()
    """The reasons for which hooks have asked that a person review it."""

    def for_review(self, reason: str) -> Self:
        """Pass this to `next`. If no hook denies the work, it then waits for a person's approval."""
        return replace(self, review=(*self.review, reason))


@dataclass(frozen=True, kw_only=True)
class TrialMerged:
    tip: str | None = None
    """The target's newest commit. There is none while no loop runs."""
    commit: str | None = None
    """A commit on `tip` with the change, unless that has a conflict. No ref holds it."""


@event("factory.trial_merge", result=TrialMerged)
class TrialMerge(Event[TrialMerged]):
    """Asks what the target would be if the change from `base` to `commit` landed now. Nothing lands."""

    base: str
    commit: str


@event("factory.trial_gate", result=GateResult)
class TrialGate(Event[GateResult]):
    """Gates a commit of the main repository in a fresh slot. The result is `unknown` while no loop runs."""

    commit: str


@event("task.change")
class TaskChange(Event[None]):
    """The task has come into another state. A new task has no `previous` one."""

    task_id: str
    state: str
    previous: str | None = None
    reason: str = ""
    cause: str = ""
    """The kind of the reason, for a program to read."""
    by: str = ""
    """The person or the plugin whose command did it, if one did."""
    commit: str | None = None


@event("task.wait")
class TaskWait(Event[None]):
    """With no change of state, the task has come to wait: for a call's approval, or for its way to land."""

    task_id: str
    state: str
    reason: str = ""
    cause: str = ""


@event("task.end")
class TaskEnd(Event[None]):
    """The task is merged, no-change, done, parked or cancelled."""

    task_id: str
    state: str
    reason: str = ""
    commit: str | None = None


@event("factory.ready")
class FactoryReady(Event[None]):
    """The loop has passed its checks, and is about to take its first look at the queue."""

    backoff: float
    """The factory's option, for a plugin that has retries of its own."""


@event("factory.fail")
class FactoryFail(Event[None]):
    """An error has ended the loop, or kept it from starting."""

    reason: str
    backoff: float
    """As in `FactoryReady`, which may not have come."""


@event("factory.idle")
class FactoryIdle(Event[None]):
    """The loop has nothing left to do, and all notices that are due have been heard."""

    is_dry: bool = True
    """False if some task could start, but for a pause or a hold."""
    until_idle: bool = False
    """Whether the loop ends once the hooks have returned, unless more work has come by then."""


@event("factory.hold")
class FactoryHold(Event[None]):
    """New attempts have stopped, or may go on."""

    kind: str
    """`pause`, `hold` or `resume`."""
    reason: str = ""
    cause: str = ""
    backend: str | None = None
    """The only one that is held, if not all are."""
    by: str = ""
