"""File access on an agent's behalf, held to its sandbox although it runs outside it.

A path is resolved, judged, and then opened one component at a time with links refused. So what is opened is
what was judged, whatever the agent's commands do to the tree meanwhile.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Self

if TYPE_CHECKING:
    from treadle._events.sandbox import Sandbox

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_PROCESS = re.compile(r"/proc/\d+(/|$)")  # These folders would show the engine's own variables and memory.


def _roots(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(os.path.realpath(path).rstrip("/") + "/" for path in paths)


def _under(path: str, roots: tuple[str, ...]) -> bool:
    return f"{path}/".startswith(roots)


@dataclass(frozen=True)
class Fence:
    writable: tuple[str, ...] = ("/",)
    """Real paths, each with a slash at its end."""
    readable: tuple[str, ...] = ("/",)
    hidden: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()

    @classmethod
    def around(cls, sandbox: "Sandbox | None") -> Self:
        if sandbox is None:
            return cls()
        # Resolved once, before the agent can put a link in a root's place.
        shared = (*sandbox.container.mounts, *sandbox.writable) if sandbox.container else (Path("/"),)
        return cls(*map(_roots, (sandbox.writable, shared, sandbox.hidden, sandbox.protected)))

    def hides(self, real: str) -> bool:
        return _under(real, self.hidden) or _PROCESS.match(real) is not None

    def locate(self, name: str, cwd: Path, *, writing: bool = False) -> Path:
        """The real path that `name` leads to. Raises `PermissionError` if the agent may not go there."""
        real = os.path.realpath(cwd / os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for ~typo)
        if self.hides(real):
            raise PermissionError(f"{name} is off limits: it may hold secrets.")
        if not _under(real, self.readable):
            raise PermissionError(f"{real} is not shared with your container. Use Bash for its own files.")
        if writing and not self._may_write(real):
            raise PermissionError(f"{real} is read-only. You can write in: {', '.join(self.writable)}")
        return Path(real)

    def replace(self, real: Path, data: bytes) -> None:
        """Give the file `data` in one step: a failure leaves it whole, and its other hard links unchanged."""
        with self._folder(real.parent, real, create=True) as folder:
            try:
                old = os.stat(real.name, dir_fd=folder, follow_symlinks=False)
            except FileNotFoundError:
                old = None
            if old:
                _require_file(real, old)
                if not os.access(real.name, os.W_OK, dir_fd=folder):
                    raise PermissionError(f"The permissions of {real} do not allow writing.")
            draft = f".treadle-{os.urandom(8).hex()}"
            fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
            try:
                with os.fdopen(fd, "wb") as file:
                    if old:
                        with suppress(PermissionError):
                            os.fchown(fd, old.st_uid, old.st_gid)
                        os.fchmod(fd, old.st_mode & 0o777)
                    file.write(data)
                os.rename(draft, real.name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                os.unlink(draft, dir_fd=folder)
                raise

    @contextmanager
    def open(self, real: Path) -> Iterator[BinaryIO]:
        """Open a regular file to read. A pipe or a device might never answer, so it is refused."""
        with self._folder(real.parent, real) as folder:
            _require_file(real, os.stat(real.name or ".", dir_fd=folder, follow_symlinks=False))
            fd = os.open(real.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with os.fdopen(fd, "rb") as file:
            _require_file(real, os.fstat(fd))
            yield file

    def entries(self, real: Path) -> list[tuple[Path, os.stat_result]]:
        """What a folder holds, by name, without what is hidden."""
        with self._folder(real, real) as folder:
            fd = os.open(".", os.O_RDONLY, dir_fd=folder)
        try:
            found = []
            for name in sorted(os.listdir(fd)):  # noqa: PTH208 (a descriptor, not a path)
                if not self.hides(str(path := real / name)):
                    with suppress(FileNotFoundError):
                        found.append((path, os.stat(name, dir_fd=fd, follow_symlinks=False)))
            return found
        finally:
            os.close(fd)

    def _may_write(self, real: str) -> bool:
        holding = (root for root in (*self.writable, *self.protected) if _under(real, (root,)))
        return max(holding, key=len, default=None) in self.writable

    @contextmanager
    def _folder(self, real: Path, subject: Path, *, create: bool = False) -> Iterator[int]:
        """A descriptor for a folder. Errors, in the body too, name `subject`."""
        folder, at = os.open("/", _FOLDER), ""
        try:
            for part in real.parts[1:]:
                at += f"/{part}"
                try:
                    child = os.open(part, _FOLDER, dir_fd=folder)
                except FileNotFoundError:
                    if not (create and _under(at, self.writable)):
                        raise
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                    child = os.open(part, _FOLDER, dir_fd=folder)
                os.close(folder)
                folder = child
            yield folder
        except OSError as error:
            if error.errno:  # The system names only one component.
                raise OSError(error.errno, error.strerror, str(subject)) from None
            raise
        finally:
            os.close(folder)


def _require_file(real: Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(f"{real} is a folder. List it with Glob or Bash.")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(f"{real} is not a regular file.")
