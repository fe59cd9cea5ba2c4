"""Making room for a save. A slot that stayed on a full disk would halt every other task."""

import shutil
from contextlib import suppress
from typing import Literal

from treadle import TreadleError
from treadle_plugins.factory.slots.clone import Clone

FULL = 64 << 20
"""A disk with fewer free bytes is taken to be why a save has failed."""


def is_short(clone: Clone) -> bool:
    """A FUSE file system may give no size at all, and so no free bytes either."""
    disk = shutil.disk_usage(clone.home)
    return disk.total > 0 and disk.free < FULL


async def clear(clone: Clone, what: Literal["objects", "ignored"]) -> bool:
    """Delete the objects that a failed save has left, or what git ignores and the agent has not staged.

    Gives whether that worked.
    """
    with suppress(TreadleError):  # The save's own error says more.
        await clone.run(["clear"], what)
        return True
    return False
