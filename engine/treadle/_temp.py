"""Temp folders that do not outlast their process for good, even after `kill -9`.

A folder's maker holds a lock on it, which the kernel drops with the process. Unlike a process id, a lock
means the same in every container that shares the folder, and after a reboot.
"""

import fcntl
import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

_NAME = re.compile(r"treadle-[0-9a-f]{12}\.tmp")
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class TempFolder:
    """Like `tempfile.TemporaryDirectory`, but if its process dies, the next engine to start removes it."""

    def __init__(self, parent: str | None = None) -> None:
        while True:
            self.name = str(Path(parent or tempfile.gettempdir(), f"treadle-{os.urandom(6).hex()}.tmp"))
            Path(self.name).mkdir(mode=0o700)
            # Until it is locked, another engine's start may take it for a dead one.
            with suppress(FileNotFoundError):
                self._lock = os.open(self.name, _FOLDER)
                with suppress(OSError):  # Where locks do not work, no engine can take one to remove it.
                    fcntl.flock(self._lock, fcntl.LOCK_EX)
                if Path(self.name).exists():
                    return
                os.close(self._lock)

    def __enter__(self) -> str:
        return self.name

    def __exit__(self, *_: object) -> None:
        self.cleanup()

    def cleanup_if_empty(self) -> bool:
        """Gives whether it was. This never takes long, so it needs no thread."""
        with suppress(OSError):
            Path(self.name).rmdir()
            os.close(self._lock)
            self._lock = -1
        return self._lock < 0

    def cleanup(self) -> None:
        if self._lock >= 0:
            _remove(self.name)
            os.close(self._lock)
            self._lock = -1


def remove_abandoned() -> None:
    """Remove this user's temp folders whose makers have died."""
    with suppress(OSError), os.scandir(tempfile.gettempdir()) as entries:
        for path in [entry.path for entry in entries if _NAME.fullmatch(entry.name)]:
            with suppress(OSError):
                lock = os.open(path, _FOLDER)
                try:
                    if os.fstat(lock).st_uid == os.geteuid():
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        _remove(path)
                finally:
                    os.close(lock)


def _remove(top: str) -> None:
    shutil.rmtree(top, ignore_errors=True)
    if os.path.isdir(top) and not os.path.islink(top):  # noqa: PTH112, PTH114
        # Some tools make their folders read-only.
        with suppress(OSError):
            Path(top).chmod(0o700)
        for parent, folders, _ in os.walk(top):
            for folder in (Path(parent, name) for name in folders):
                with suppress(OSError):
                    if not folder.is_symlink():
                        folder.chmod(0o700)
        shutil.rmtree(top, ignore_errors=True)
