"""Where one checkout's factory keeps its files, and the lock that its loop holds."""

import fcntl
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Home:
    state_dir: Path
    """The engine's. Format 1 kept the queue and the lock here."""
    folder: Path

    @classmethod
    def of(cls, checkout: Path, state_dir: Path) -> Self:
        """`git clean -xfd` deletes a checkout's `.treadle`, so the queue lies in git's own folder."""
        git_dir, state_dir = checkout / ".git", state_dir.resolve()
        if state_dir != (checkout / ".treadle").resolve() or not git_dir.exists():
            return cls(state_dir, state_dir)
        if git_dir.is_file():  # A worktree's or a submodule's file names the real folder.
            git_dir = checkout / git_dir.read_text().removeprefix("gitdir:").strip()
        return cls(state_dir, git_dir.resolve() / "treadle")

    @property
    def name(self) -> str:
        """Tells this home from those of other checkouts and machines."""
        return f"{socket.gethostname()}:{self.state_dir}"

    @property
    def sqlite_file(self) -> Path:
        return self.folder / "factory.sqlite"

    @property
    def lock_file(self) -> Path:
        return self.folder / "loop"  # In git's folder, a name that ends in .lock would pass for a stale lock.


@contextmanager
def locked(path: Path, *, wait: bool = False) -> Iterator[bool]:
    """Holds the lock if it is free, or with `wait` once it is. Gives whether it does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_ours = False
        else:
            is_ours = True
        yield is_ours
