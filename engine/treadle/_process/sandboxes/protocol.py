"""What each kind of sandbox says about itself, and how it confines a command."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Protocol

from treadle._events.sandbox import Sandbox
from treadle._process.command import Command
from treadle._process.limits import census

BASIC_FIELDS = frozenset(
    {"kind", "writable", "protected", "hidden", "env", "hidden_env", "pass_env", "note"}
    | {"max_file_size", "max_disk", "metered", "visible", "allow_mounts"}
)
"""Every kind takes these. Where a shell is not held to the paths, the file tools still are."""
PROCESS_FIELDS = frozenset({"max_memory", "max_processes"} if census.SUPPORTED else ())
"""A kind takes these if the command's processes are the supervisor's descendants."""
READ_ONLY_ERROR = r"Read-only file system|\bEROFS\b"


@dataclass(frozen=True, kw_only=True)
class SandboxAbilities:
    """What a kind of sandbox holds a shell to. A kind has only the abilities that it claims."""

    isolates: bool = False
    """A program inside cannot use the person's own config folders and logins."""
    confines_writes: bool = False
    """Nothing outside `writable` can be written."""
    protects: bool = False
    """`protected` paths cannot be written."""
    hides: bool = False
    """`hidden` paths outside the writable folders cannot be read."""
    hides_in_writable: bool = False
    """Nor can those inside them."""
    limits_network: bool = False
    """Only what `network` lists can be reached."""
    limits_processes: bool = False
    """`max_memory` and `max_processes` hold."""
    can_mount: bool = False
    """With `allow_mounts`, a command can make a sandbox of its own."""


@dataclass(frozen=True, kw_only=True)
class Confinement:
    """How the supervisor starts one command."""

    command: Command
    wrapper: Sequence[str] = ()
    """A command line that confines the supervisor, and so the command too."""
    ruleset: int | None = None
    """A Landlock ruleset for the command alone."""
    own_mounts: Sequence[str] = ()
    """What the wrapper mounts anew. Only the supervisor sees those, so it adds them to the ruleset."""
    rlimits: Mapping[int, int] = field(default_factory=dict)
    """The kernel's limits for the command, by their numbers in `resource`."""
    sweep: Sequence[str] = ()
    """A command that ends the processes which are not the supervisor's descendants."""


class SandboxKind(Protocol):
    """Each module beside this one is a kind."""

    ABILITIES: SandboxAbilities
    FIELDS: frozenset[str]
    """The fields of `Sandbox` that it takes. A sandbox that sets any other runs no command."""
    REFUSED_WRITE: re.Pattern[str] | None
    """What programs print when it has stopped a write."""

    def confine(self, command: Command, sandbox: Sandbox, held: ExitStack) -> Confinement:
        """`held` is closed after the command's last process. Raises `ProcessError` if it cannot work."""
