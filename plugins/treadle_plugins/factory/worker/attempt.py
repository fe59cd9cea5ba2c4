"""An attempt while it runs: its slots, its agents and its clock."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from treadle import TurnComplete
from treadle_plugins.factory.tasks.happenings import Ending, Passed
from treadle_plugins.factory.tasks.model import State, Task

if TYPE_CHECKING:  # Every command loads this module, and few of them need slots.
    from treadle_plugins.factory.slots.slot import Saved, Slot

AGENT_VARIABLE = "TREADLE_AGENT_OF"
"""Names the queue that an agent works for, so that `treadle task approve` can refuse it."""

current: ContextVar["Attempt | None"] = ContextVar("treadle_attempt", default=None)
"""The attempt on whose behalf a hook runs. The agents that the hook starts are charged to its task."""


@dataclass(eq=False)
class Run:
    """One agent, or one gate, in a slot of its own. An attempt has several if a `task.work` hook asks."""

    slot: "Slot"
    base: str
    gated: "Saved | None" = None
    """The slot as the gate of the agent's last stop found it."""
    awaits_gate: bool = False
    """Whether it has asked for a gate that has not begun."""
    gate_timeouts: int = 0
    gate_exit_code: int | None = None
    """Of the last command."""
    agent_id: str | None = None
    first_answer: str | None = None
    """What the agent said when it first stopped with nothing changed, if it did."""
    own_ending: Ending | None = None
    """Set once the agent has given up, or waits for another task."""
    notes_read: int = 0
    turn: TurnComplete | None = None
    """The agent's last."""
    ending: Passed | Ending | None = None
    """What becomes of the task if this is the run that counts."""


@dataclass(eq=False)
class Attempt:
    """Owns what one job knows of its task. The tick keeps `task` fresh."""

    task: Task
    job: str
    runs: list[Run] = field(default_factory=list)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    has_had_rivals: bool = False
    """Whether it has had more than one run."""
    is_recalled: bool = False
    filed: int = 0
    """How many tasks its agents have filed."""
    last_turn: TurnComplete | None = None
    """Of any agent that works for it, a reviewer too."""
    retry_after: float | None = None
    """Seconds for which its backend has asked to be left alone."""
    tool_calls: int = 0
    last_tool: str = ""
    is_at_gate: bool = False
    own_words: str = ""
    """What the agent last said of its progress."""
    _time_left: float | None = None
    _changed: anyio.Event = field(default_factory=anyio.Event)

    def follow(self, task: Task | None) -> None:
        """Take in the task's row. The attempt is cut short if it has lost the task."""
        if task is None or task.state not in (State.WORKING, State.CHECKING):
            self.is_recalled = True
            self.scope.cancel()
        elif task != self.task and (task.state, self.task.state) != (State.WORKING, State.CHECKING):
            # The second test keeps a row that was read just before the gate passed from undoing that.
            self.task = task
            self._changed.set()
            self._changed = anyio.Event()

    @property
    def next_change(self) -> anyio.Event:
        return self._changed

    @property
    def progress(self) -> str:
        calls = (
            f"{self.tool_calls} tool call{'s' if self.tool_calls > 1 else ''}, the last to {self.last_tool}"
        )
        doing = "At the gate" if self.is_at_gate else calls if self.tool_calls else ""
        return "; ".join(filter(None, (self.own_words, doing)))

    async def answer_to(self, call_id: str) -> str:
        while True:
            for call in self.task.calls:
                if call.id == call_id and call.answer is not None:
                    return call.answer
            await self.next_change.wait()

    def run_at(self, path: Path | None) -> Run | None:
        return next((run for run in self.runs if path and path.is_relative_to(run.slot.path)), None)

    def start_clock(self, seconds: float) -> anyio.CancelScope:
        self.scope, self._time_left = anyio.move_on_after(seconds), None
        if self.is_recalled:
            self.scope.cancel()
        return self.scope

    def set_clock(self, *, stopped: bool) -> None:
        if stopped and self._time_left is None:
            self._time_left, self.scope.deadline = self.scope.deadline - anyio.current_time(), inf
        elif not stopped and self._time_left is not None:
            self.scope.deadline, self._time_left = anyio.current_time() + self._time_left, None
