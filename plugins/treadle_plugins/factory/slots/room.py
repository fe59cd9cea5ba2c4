"""Making room for a save. A slot that stayed on a full disk would halt every other task."""

from contextlib import suppress
from typing import Literal

from treadle import TreadleError
from treadle_plugins.factory.slots.clone import Clone


async def clear(clone: Clone, what: Literal["objects", "ignored"]) -> bool:
    """Delete the objects that a failed save has left, or what git ignores and the agent has not staged.

    Gives whether that worked.
    """
    with suppress(TreadleError):  # The save's own error says more.
        await clone.run(["clear"], what)
        return True
    return False
