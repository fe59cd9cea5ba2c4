"""Setting a slot's HEAD, its index and the target's branches as a fresh slot has them."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from treadle_plugins.factory.slots.clone import Clone
from treadle_plugins.factory.slots.opening import Opened
from treadle_plugins.factory.slots.snapshot import Snapshot

_ORDINARY = {
    *("COMMIT_EDITMSG", "FETCH_HEAD", "HEAD", "ORIG_HEAD", "config", "hooks", "index"),
    *("info", "lfs", "logs", "objects", "packed-refs", "refs", "shallow"),
}
"""A `.git` with any other entry may be locked, in mid-merge, or keep its refs in another way."""
_NO_LINK = os.O_NOFOLLOW | os.O_NONBLOCK


async def settle(top: Snapshot, opened: Opened, commit: str) -> None:
    """`commit` is the one that was kept of the snapshot. Raises `GitError`."""
    if commit == top.commit and not top.has_links:
        with suppress(OSError):
            if _settle_directly(top.clone, opened, commit):
                return
    await top.clone.run_as_agent("settle", commit, opened.branch, opened.base, *opened.target_refs)


def _settle_directly(clone: Clone, opened: Opened, commit: str) -> bool:
    """With the index that the save has left, if the agent is on its own branch. It takes no sandbox."""
    branch = f"refs/heads/{opened.branch}"
    with _opened(clone.work / ".git", os.O_DIRECTORY) as git_dir, _opened("HEAD", 0, git_dir) as head:
        entries = {*os.listdir(git_dir)}  # noqa: PTH208 (pathlib takes no descriptor.)
        if os.read(head, 4096) != f"ref: {branch}\n".encode() or entries - _ORDINARY:
            return False
        for ref, id in {**dict.fromkeys(opened.target_refs, opened.base), branch: commit}.items():
            _replace(git_dir, ref, f"{id}\n".encode())
        index = clone.folder / "index"
        # Git reads again each file that is as young as the index, so the copy must be no younger.
        _replace(git_dir, "index", index.read_bytes(), modified=index.stat().st_mtime_ns)
    return True


def _replace(folder: int, path: str, content: bytes, modified: int | None = None) -> None:
    """Write a file under git's own kind of lock. The agent owns the folder, so no link there is followed."""
    *parents, name = path.split("/")
    with ExitStack() as held:
        for parent in parents:
            with suppress(FileExistsError):
                os.mkdir(parent, dir_fd=folder)
            folder = held.enter_context(_opened(parent, os.O_DIRECTORY, folder))
        lock = held.enter_context(_opened(f"{name}.lock", os.O_WRONLY | os.O_CREAT | os.O_EXCL, folder))
        try:
            with open(lock, "wb", closefd=False) as file:
                file.write(content)
            if modified:
                os.utime(lock, ns=(modified, modified))
            os.rename(f"{name}.lock", name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(f"{name}.lock", dir_fd=folder)
            raise


@contextmanager
def _opened(name: str | Path, flags: int, folder: int | None = None) -> Iterator[int]:
    fd = os.open(name, flags | _NO_LINK, 0o666, dir_fd=folder)
    try:
        yield fd
    finally:
        os.close(fd)
