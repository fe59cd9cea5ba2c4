"""Where gated work goes. The merge queue stacks and gates, and a `Destination` does the rest."""

from collections.abc import Sequence
from typing import Protocol

from treadle_plugins.factory.landing.stack import Layer, Round
from treadle_plugins.factory.tasks.model import Task


class Outdated(Exception):
    """Something that the round counted on has changed, such as a task, the tip or an earlier pass."""


class Settled(Exception):
    """A landing has failed, and its tasks have been told why."""


class Destination(Protocol):
    takes_stacks: bool
    """Whether several tasks can go there together, after one gate."""

    async def admits(self, round: Round, task: Task, tip: str) -> bool:
        """Whether the task is fit to be gated for it. If not, the task has been told why."""

    async def land(self, job: str, round: Round, tip: str, stack: Sequence[Layer]) -> None:
        """The stack has passed the gate on `tip`. Raises `Outdated`, `Settled` or the error that it met."""
