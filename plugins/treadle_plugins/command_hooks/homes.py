"""The folders in which hooks keep their files, and a home for those that cannot write the person's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from treadle import Sandbox, sandbox_abilities

# Programs add entries of their own to these, so each is a real folder with links inside, and no link itself.
_OPEN_FOLDERS = (".claude", ".cache", ".config", ".local", ".local/share", ".local/state")


def needs_own_home(real_home: Path, sandbox: Sandbox) -> bool:
    return sandbox_abilities(sandbox).confines_writes and not _is_writable(real_home, sandbox)


def furnish(home: Path, real_home: Path, sandbox: Sandbox) -> None:
    """Link what the real home holds into `home`, so that `~/bin/check` and `~/.gitconfig` are still found."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _opened(str(home)) as folder:
        _link_entries(folder, real_home, Path(), sandbox)


def _link_entries(folder: int, real_home: Path, place: Path, sandbox: Sandbox) -> None:
    source = real_home / place
    for name in os.listdir(folder):
        # A link to what has gone would keep a hook from making a file of that name.
        with suppress(OSError):
            if os.readlink(name, dir_fd=folder) == str(source / name) and not _shows(source / name, sandbox):
                os.unlink(name, dir_fd=folder)
    for inner in map(Path, _OPEN_FOLDERS):
        if inner.parent == place and not _is_writable(real_home / inner, sandbox):
            with suppress(FileExistsError):
                os.mkdir(inner.name, dir_fd=folder)
            with suppress(OSError), _opened(inner.name, folder) as opened:
                _link_entries(opened, real_home, inner, sandbox)
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        for entry in source.iterdir():
            if _shows(entry, sandbox):
                with suppress(FileExistsError):
                    os.symlink(entry, entry.name, dir_fd=folder)


@contextmanager
def _opened(name: str, parent: int | None = None) -> Iterator[int]:
    # The engine works here outside the sandbox, so it follows no link that a hook has left.
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)


def _shows(path: Path, sandbox: Sandbox) -> bool:
    """Whether a command in the sandbox finds anything at `path`."""
    real = Path(os.path.realpath(path))
    if any(root.is_relative_to(real) for root in sandbox.writable):
        return True
    return os.path.lexists(real) and not any(map(real.is_relative_to, sandbox.hidden))


def _is_writable(path: Path, sandbox: Sandbox) -> bool:
    return any(map(Path(os.path.realpath(path)).is_relative_to, sandbox.writable))
