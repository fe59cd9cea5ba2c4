"""What an open task waits for. That is never nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.turns import turn_to_wait_for


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """All beside a task's own row that can keep it waiting."""

    loop_runs: bool = True
    paused: Reason | None = None
    trouble: Reason | None = None
    """Why a worker starts nothing."""
    holds: Mapping[str, Reason] = field(default_factory=dict)
    """By backend. The key "*" holds them all."""
    default_backend: str = ""
    unmet: Mapping[str, Sequence[tuple[str, State]]] = field(default_factory=dict)
    """For each queued task, those that it comes after and that have not freed it."""
    contenders: Sequence[Task] = ()


def waits_for(task: Task, around: Surroundings) -> list[Reason]:
    """The reasons that a person should read, the most pressing first."""
    own = [task.reason] if task.reason else []
    no_loop = [] if around.loop_runs else [Reason("no-loop")]
    calls = [Reason("call", call.question, call.id) for call in task.open_calls]
    match task.state:
        case State.QUEUED:
            return (_ahead_of(task, around) or [*_holding(task, around), *no_loop] or [Reason("slot")]) + own
        case State.WORKING:
            return no_loop or calls or [Reason("agent")]
        case State.CHECKING:
            return own + (no_loop or calls) or [Reason("hooks")]
        case State.MERGING:
            return own + no_loop or [Reason("merge-queue")]
    return own


def all_wait_for_people(open_tasks: Sequence[Task], around: Surroundings) -> bool:
    """Whether each is in review or taken, or waits only for tasks of which that is true in the end."""
    open_ids = {task.id for task in open_tasks}
    for task in open_tasks:
        if task.state in (State.REVIEW, State.TAKEN):
            continue
        first = waits_for(task, around)[0]
        unmet = [other for other, _ in around.unmet.get(task.id, ())]
        ahead = unmet or ([first.subject] if first.kind == "turn" else [])
        # Waiting has no cycles, and the tasks ahead are judged in their turn.
        if not (ahead and open_ids.issuperset(ahead)):
            return False
    return True


def _ahead_of(task: Task, around: Surroundings) -> list[Reason]:
    if unmet := around.unmet.get(task.id):
        stopped = (State.PARKED, State.CANCELLED)
        return [
            Reason("after-stopped" if state in stopped else "after", subject=state.shown, names=[other])
            for other, state in unmet
        ]
    if turn := turn_to_wait_for(task, task.contested, around.contenders if task.contested else ()):
        return [turn]
    return [Reason("saving")] if task.job and around.loop_runs else []


def _holding(task: Task, around: Surroundings) -> list[Reason]:
    held = around.holds.get(task.backend or around.default_backend) or around.holds.get("*")
    found = around.paused or (None if task.gate_first else held) or around.trouble
    return [found] if found else []
