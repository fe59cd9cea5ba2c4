"""Empty folders that stand where a protected path does not exist yet, since a mount needs a place.

git does not see an empty folder. Removing one would undo its mounts, so it stays while any command needs it.
"""

from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from treadle._events.sandbox import nearest
from treadle._process.sandboxes.paths import Paths

_holders: Counter[Path] = Counter()


def hold(paths: Paths, held: ExitStack) -> None:
    """Make each protected path that the command could otherwise make. Raises `OSError` if it cannot."""
    writable, protected = paths.writable, paths.protected
    rules = writable | protected | paths.hidden
    for path in protected - writable:
        if nearest(path.parent, rules) not in writable:
            continue
        for folder in (*reversed(path.parents), path):
            if not folder.exists():
                folder.mkdir()
            elif folder not in _holders:
                continue
            _holders[folder] += 1
            held.callback(_release, folder)


def _release(folder: Path) -> None:
    _holders[folder] -= 1
    if not _holders[folder]:
        del _holders[folder]
        with suppress(OSError):  # One that has been filled meanwhile is no longer ours.
            folder.rmdir()
