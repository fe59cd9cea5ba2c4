"""Putting a checkout's files back after git has moved only some of them."""

import os
import shutil
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from treadle import TempFolder
from treadle_plugins.git import Git, GitError


@asynccontextmanager
async def rollback(git: Git, old: str, new: str, names: Collection[str]) -> AsyncIterator[None]:
    """If git fails to move the files `names` from `old` to `new`, undo what it did, and keep its error."""
    top = git.cwd.resolve()
    # Copies, because whatever keeps git from writing the new files may keep it from writing the old.
    with TempFolder() as folder:
        if any(os.path.lexists(top / name) for name in names):
            await anyio.to_thread.run_sync(_fill, Path(folder), top, names)
        try:
            yield
        except GitError:
            if await git.ask("rev-parse", "HEAD") == old:
                for name in names:
                    with suppress(OSError):
                        if await holds(git, name, new):
                            (top / name).unlink()
                            os.removedirs((top / name).parent)
                await anyio.to_thread.run_sync(_fill, top, Path(folder).resolve(), names)
            raise


def _fill(target: Path, source: Path, names: Collection[str]) -> None:
    """Copy those files that `target` lacks."""
    for name in names:
        path = target.resolve() / name
        if _is_file(source / name) and _is_direct(path) and not os.path.lexists(path):
            with suppress(FileExistsError, NotADirectoryError):  # a person's file has its folder's place
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source / name, path, follow_symlinks=False)


async def holds(git: Git, name: str, commit: str) -> bool:
    """Whether a file is just as `commit` has it, and so holds nothing of a person's."""
    path = git.cwd.resolve() / name
    if not (_is_file(path) and (blob := await git.ask("rev-parse", "--verify", f"{commit}:{name}"))):
        return False
    if path.is_symlink():
        return await git.ask("cat-file", "blob", blob) == str(path.readlink())
    return await git.ask("hash-object", "--", name) == blob


def _is_file(path: Path) -> bool:
    return _is_direct(path) and (path.is_symlink() or path.is_file())


def _is_direct(path: Path) -> bool:
    """Whether no link leads to it."""
    return os.path.realpath(path.parent) == str(path.parent)
