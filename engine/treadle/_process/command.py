"""A command on its way to being started."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from treadle._errors import ProcessError
from treadle._process.namespace import Namespace

GRACE = 2.0
"""Seconds between TERM and KILL."""
PATIENCE = 20.0
"""Seconds after which a process that outlives KILL, as on a dead network disk, is given up."""

Stdio = tuple[int, int, int]
OnExit = Callable[[int], None]


@dataclass(frozen=True, kw_only=True)
class Command:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    merged: bool = False
    """Whether stderr joins stdout."""
    namespace: Namespace | None = None
    """Where it runs if its sandbox has a network list."""

    def __post_init__(self) -> None:
        if not self.argv:
            raise ProcessError("cannot run an empty command")

    def failure(self, cause: object) -> ProcessError:
        if isinstance(cause, OSError) and cause.strerror:
            cause = f"{cause.strerror}: {cause.filename}" if cause.filename else cause.strerror
        return ProcessError(f"cannot run {self.argv[0]!r}: {cause}")


class Tree(Protocol):
    """A command and all that it starts."""

    pid: int

    def terminate(self) -> None:
        """Begin to end every process."""

    def gone(self, waited: float) -> bool:
        """Whether none is left, `waited` seconds after `terminate`. It uses force when that is due."""

    def close(self) -> None: ...
