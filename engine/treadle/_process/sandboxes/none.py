"""No walls: a command only loses the hidden variables."""

import re
from contextlib import ExitStack

from treadle._events.sandbox import Sandbox
from treadle._process.command import Command
from treadle._process.limits import kernel
from treadle._process.sandboxes.protocol import BASIC_FIELDS, PROCESS_FIELDS, Confinement, SandboxAbilities

ABILITIES = SandboxAbilities(limits_processes=bool(PROCESS_FIELDS))
FIELDS = BASIC_FIELDS | PROCESS_FIELDS
REFUSED_WRITE: re.Pattern[str] | None = None


def confine(command: Command, sandbox: Sandbox, held: ExitStack) -> Confinement:
    return Confinement(command=command, rlimits=kernel.rlimits(sandbox))
