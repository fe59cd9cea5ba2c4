"""The `[plugins.factory]` table."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path, PurePosixPath

from treadle import SetupError

LOOP_NEEDS = ("slot-guard", "gate")
"""The loop does not run without these plugins, or others that provide the same."""


@dataclass(kw_only=True)
class Options:
    slots: int = 2
    """How many attempts this worker runs at once."""
    attempts: int = 2
    """How many may fail before a task is parked."""
    timeout: float = 3600
    """Seconds for an attempt."""
    target: str | None = None
    """The branch to land on. By default, the current one."""
    remote: str | None = None
    """Land by pushing there."""
    database: str | None = None
    """A PostgreSQL URL, for a queue that several machines share."""
    copy: Sequence[str] = ()
    """Untracked files of the checkout that each slot needs. They are never committed."""
    not_secret: Sequence[str] = ()
    """Names of variables, settings and `copy` files whose values may land, although they look secret."""
    setup: Sequence[str] = ()
    """Shell commands that prepare a fresh slot."""
    keep: Sequence[str] = ()
    """Ignored files or folders, such as `.venv`, that a slot passes on to the next one at its path."""
    allow_red: bool = False
    """Start although the target fails its gate, because the tasks are meant to mend it."""
    max_cost: float | None = None
    """US dollars, over all runs and workers, after which the loop pauses."""
    review: bool = False
    """Work that has passed its gate waits for a person's approval."""
    resume: bool = False
    """A task that is sent back goes on in the same conversation."""
    park_filed: bool = False
    """The tasks that agents file wait, as parked, until a person approves them."""
    sign: bool = False
    """Sign the commits that land, as `git commit -S` would in the checkout."""
    message_command: str | None = None
    """A shell command that gets the file with each landing's message, as a `commit-msg` hook does."""
    slots_dir: Path | None = None
    backoff: float = 10
    """Seconds before the first retry of a backend, a hook or a red target. It doubles each time."""
    takeover: float = 20
    """Seconds of silence after which a worker counts as dead."""

    def __post_init__(self) -> None:
        for name in ("slots", "attempts", "timeout", "max_cost", "backoff", "takeover"):
            if (value := getattr(self, name)) is not None and not 0 < value < inf:
                raise SetupError(f"{name} must be more than 0, not {value}")
        for name in ("copy", "not_secret", "setup", "keep"):
            if isinstance(value := getattr(self, name), str):
                raise SetupError(f"{name} is a list: try {name} = [{value!r}]")
        for name in ("copy", "keep"):
            for path in map(PurePosixPath, getattr(self, name)):
                if path.is_absolute() or not path.parts or path.parts[0] == "~" or ".." in path.parts:
                    raise SetupError(
                        f"{name} names files inside the repository, and {str(path)!r} is not one"
                    )
        for path in map(PurePosixPath, self.keep):
            if problem := self._why_not_kept(path):
                raise SetupError(f"keep cannot have {str(path)!r}: {problem}")
        for name in ("target", "remote"):
            if (value := getattr(self, name)) is not None and value[:1] in ("", "-"):
                raise SetupError(f"{name} cannot be {value!r}")
        if self.message_command is not None and not self.message_command.strip():
            raise SetupError("message_command cannot be empty. Leave it out to run none.")
        if self.database is not None:
            if not self.database.startswith(("postgresql://", "postgres://")):
                raise SetupError("database must be a postgresql:// URL. Leave it out to use SQLite.")
            if self.remote is None:
                raise SetupError("a shared database needs a remote too, through which workers share code")

    def _why_not_kept(self, path: PurePosixPath) -> str | None:
        if ".git" in map(str.lower, path.parts):
            return "each slot has git data of its own"
        if "*" in str(path) or "\0" in str(path):
            return "it takes whole names of files and folders, and no patterns"
        for copied in map(PurePosixPath, self.copy):
            if path.is_relative_to(copied) or copied.is_relative_to(path):
                return f"copy has {str(copied)!r}, which each slot gets afresh"
        return None
