"""Reading and writing in a folder of an agent's from outside its sandbox, where no link may be followed."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

_NO_LINK_OR_WAIT = os.O_NOFOLLOW | os.O_NONBLOCK


class TheirFiles:
    """Owns a descriptor of the folder. Its calls raise `OSError`, also for a link on the way to a file."""

    def __init__(self, folder: Path) -> None:
        self._top = os.open(folder, os.O_DIRECTORY | _NO_LINK_OR_WAIT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._top)

    def names(self) -> set[str]:
        return {*os.listdir(self._top)}  # noqa: PTH208 (pathlib takes no descriptor.)

    def files_in(self, folder: str) -> list[str]:
        """At any depth."""
        walk = os.fwalk(folder, dir_fd=self._top)
        return [f"{parent}/{name}" for parent, _, names, _ in walk for name in names]

    def read(self, path: str, most: int = 1 << 16) -> bytes:
        with self._folder_of(path) as (folder, name), _opened(folder, name, os.O_RDONLY) as file:
            if len(content := os.read(file, most + 1)) > most:
                raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)
            return content

    def replace(self, path: str, content: bytes, modified: int | None = None) -> None:
        """Under git's own kind of lock. `modified` is in nanoseconds."""
        with (
            self._folder_of(path) as (folder, name),
            _opened(folder, lock := f"{name}.lock", os.O_WRONLY | os.O_CREAT | os.O_EXCL) as draft,
        ):
            try:
                with open(draft, "wb", closefd=False) as file:
                    file.write(content)
                if modified:
                    os.utime(draft, ns=(modified, modified))
                os.rename(lock, name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink(lock, dir_fd=folder)
                raise

    @contextmanager
    def _folder_of(self, path: str) -> Iterator[tuple[int, str]]:
        """It is made if need be. The file's own name comes with it."""
        *parents, name = path.split("/")
        folder = self._top
        with ExitStack() as held:
            for parent in parents:
                with suppress(FileExistsError):
                    os.mkdir(parent, dir_fd=folder)
                folder = held.enter_context(_opened(folder, parent, os.O_DIRECTORY))
            yield folder, name


@contextmanager
def _opened(folder: int, name: str, flags: int) -> Iterator[int]:
    fd = os.open(name, flags | _NO_LINK_OR_WAIT, 0o666, dir_fd=folder)
    try:
        yield fd
    finally:
        os.close(fd)
