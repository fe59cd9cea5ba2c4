"""Telling which files and folders of a slot are still just as they were made, and clearing all else away."""

import os
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

from treadle_plugins.factory.slots.stamps import looking_at

Identity = tuple[object, ...]

_SECOND = 10**9
_SMALL_FILE, _FEW_FILES = 1 << 20, 8


@dataclass(frozen=True)
class Inventory:
    """Its paths are text, because pathlib would take longer than the disk. Its calls raise `OSError`."""

    identities: Mapping[str, Identity]
    """By the path from the top, which is itself the empty one."""
    listed_folders: Collection[str]
    """Any other folder is only on the way to something, and has no use once it is empty."""
    latest: int
    """The last time of change. A change within the same tick of the file system's clock would not show."""
    size: int
    """Bytes on the disk."""

    @classmethod
    def of(cls, top: Path, files: Iterable[str], folders: Collection[str]) -> Self:
        identities, latest, size = {}, 0, 0
        for path in (*files, *folders):
            while path not in identities:
                about = os.lstat(place := f"{top}/{path}")
                identities[path], latest = _identity(place, about), max(latest, about.st_ctime_ns)
                path, size = path.rpartition("/")[0], size + about.st_blocks * 512
        return cls(identities, folders, latest, size)

    def shows_each_change(self, top: Path, files: Iterable[str]) -> bool:
        """Whether git can tell each change of these files by their times, which it compares in seconds."""
        for path in files:
            with suppress(FileNotFoundError, NotADirectoryError):
                about = os.lstat(f"{top}/{path}")
                is_early = min(about.st_ctime_ns, about.st_mtime_ns) < self.next_second
                if is_early and (about.st_ino, about.st_ctime_ns) != self.identities[path]:
                    return False
        return True

    @property
    def next_second(self) -> int:
        """After `latest`, in nanoseconds."""
        return (self.latest // _SECOND + 1) * _SECOND

    def clear(self, top: Path, rubbish: Path, spared: Collection[str]) -> bool:
        """Take out whatever is new or changed. Gives whether the rest may be used.

        What could take long to delete goes into `rubbish`, which is made if need be.
        """
        about = top.lstat()
        folders, filled, inodes = [""], {*self.listed_folders}, {(about.st_dev, about.st_ino)}
        strays = []
        for folder in folders:
            for entry in list(os.scandir(f"{top}/{folder}")):
                path = f"{folder}/{entry.name}" if folder else entry.name
                about = entry.stat(follow_symlinks=False)
                is_folder = stat.S_ISDIR(about.st_mode)
                if path in spared:
                    filled.add(folder)
                elif path not in self.identities or self.identities[path] != _identity(entry.path, about):
                    strays.append(entry)
                elif is_folder:
                    folders.append(path)
                    inodes.add((about.st_dev, about.st_ino))
                else:
                    filled.add(folder)
        _take_out(strays, rubbish)
        _remove_if_empty(top, reversed(folders), filled)
        return inodes.isdisjoint(_working_folders())


@dataclass(frozen=True)
class CheckedOut:
    """What a checkout has written in a slot."""

    line: str
    """Its files may pass only to a slot of the same."""
    commit: str
    attributes: Mapping[Path, bytes]
    """The files of attributes that lie outside the commit."""
    added_config: bytes
    paths: Sequence[str]
    """From the slot's home."""
    inventory: Inventory

    async def index_time(self, home: Path) -> int | None:
        """One for the checkout's index, so that git takes no file for changed just because it is young."""
        with suppress(OSError):
            if await looking_at(len(self.paths), partial(self.inventory.shows_each_change, home, self.paths)):
                return self.inventory.next_second
        return None


def _identity(place: str, about: os.stat_result) -> Identity:
    """No program can set a file's time of change. A folder's moves with each new name, so it says nothing."""
    if not stat.S_ISDIR(about.st_mode):
        return about.st_ino, about.st_ctime_ns
    attributes = {name: os.getxattr(place, name) for name in os.listxattr(place)}
    return about.st_ino, about.st_mode, about.st_uid, about.st_gid, attributes


def _take_out(strays: list[os.DirEntry[str]], rubbish: Path) -> None:
    for number, stray in enumerate(strays):
        if not _delete_if_small(stray):
            rubbish.mkdir(exist_ok=True)
            os.rename(stray, f"{rubbish}/{number}")  # noqa: PTH104


def _delete_if_small(entry: os.DirEntry[str]) -> bool:
    """A small file, or a folder of a few. Gives whether it has gone."""
    with suppress(OSError):
        if _is_small_file(entry):
            os.unlink(entry)  # noqa: PTH108
            return True
        if entry.is_dir(follow_symlinks=False):
            with os.scandir(entry) as entries:
                for file in filter(_is_small_file, [*islice(entries, _FEW_FILES)]):
                    os.unlink(file)  # noqa: PTH108
            os.rmdir(entry)  # noqa: PTH106
            return True
    return False


def _is_small_file(entry: os.DirEntry[str]) -> bool:
    return not entry.is_dir(follow_symlinks=False) and entry.stat(follow_symlinks=False).st_size < _SMALL_FILE


def _remove_if_empty(top: Path, deepest_first: Iterable[str], filled: set[str]) -> None:
    """Git might leave such a folder, which a fresh clone would not have."""
    for folder in filter(None, deepest_first):
        if folder in filled:
            filled.add(folder.rpartition("/")[0])
        else:
            (top / folder).rmdir()


def _working_folders() -> set[tuple[int, int]]:
    """Of all processes. A person's shell that is still in a slot must not end up in another task's."""
    found = set()
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError):
            about = os.stat(f"/proc/{name}/cwd")  # noqa: PTH116
            found.add((about.st_dev, about.st_ino))
    return found
