"""The limits that the kernel holds a command to."""

import os
import re
import resource
import stat
from pathlib import Path

from treadle._events.sandbox import Sandbox
from treadle._process.limits.disk import file_size_limit

COUNTS_BY_NAMESPACE_SINCE = (5, 14)


def rlimits(sandbox: Sandbox) -> dict[int, int]:
    size = file_size_limit(sandbox)
    return {} if size is None else {resource.RLIMIT_FSIZE: size}


def fork_ceiling(sandbox: Sandbox, bwrap: str) -> dict[int, int]:
    """Holds a fork bomb between two looks. It lies above the limit, so that a look still finds the excess.

    It is set only where the kernel counts the sandbox's processes alone, and not all of the user's: in the
    user namespace that bubblewrap makes when it has no privileges.
    """
    if not sandbox.max_processes or not os.geteuid() or Path(bwrap).stat().st_mode & stat.S_ISUID:
        return {}
    linux = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return (
        {resource.RLIMIT_NPROC: 2 * sandbox.max_processes + 1} if linux >= COUNTS_BY_NAMESPACE_SINCE else {}
    )
