"""Telling which files of a slot are still just as git wrote them, and clearing all else away."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

from treadle_plugins.factory.slots.stamps import has_passed

Identity = tuple[object, ...]


@dataclass(frozen=True)
class Inventory:
    """Its paths are text, because pathlib would take longer than the disk. Its calls raise `OSError`."""

    identities: Mapping[str, Identity]
    """Of each file and each folder on the way to one, by its path from the top. The top's is empty."""

    @classmethod
    def of(cls, top: Path, files: Iterable[str]) -> Self:
        identities, latest = {}, 0
        for path in files:
            while path not in identities:
                about = os.lstat(place := f"{top}/{path}")
                identities[path], latest = _identity(place, about), max(latest, about.st_ctime_ns)
                path = path.rpartition("/")[0]
        if not has_passed(latest, top.parent):
            raise TimeoutError("the clock of the file system stands still")
        return cls(identities)

    def clear(self, top: Path, rubbish: Path) -> bool:
        """Move whatever is new or changed into the new folder `rubbish`. Gives whether the rest may be used.

        Nothing may run in `top` meanwhile.
        """
        about = top.lstat()
        if self.identities.get("") != _identity(str(top), about):
            return False
        rubbish.mkdir()
        folders, inodes, numbers = [""], {(about.st_dev, about.st_ino)}, count()
        filled = set()
        for folder in folders:
            for entry in list(os.scandir(f"{top}/{folder}")):
                path, about = folder + entry.name, entry.stat(follow_symlinks=False)
                if path not in self.identities or self.identities[path] != _identity(entry.path, about):
                    Path(entry.path).rename(rubbish / str(next(numbers)))
                elif stat.S_ISDIR(about.st_mode):
                    folders.append(f"{path}/")
                    inodes.add((about.st_dev, about.st_ino))
                else:
                    filled.add(folder)
        for folder in reversed(folders[1:]):
            if folder not in filled:
                with suppress(OSError):  # Git might leave one that is empty now.
                    (top / folder).rmdir()
        return inodes.isdisjoint(_working_folders())


def _identity(place: str, about: os.stat_result) -> Identity:
    """No program can set a file's time of change. A folder's moves with each new name, so it says nothing."""
    if not stat.S_ISDIR(about.st_mode):
        return about.st_ino, about.st_ctime_ns
    attributes = {name: os.getxattr(place, name) for name in os.listxattr(place)}
    return about.st_ino, about.st_mode, about.st_uid, about.st_gid, attributes


def _working_folders() -> set[tuple[int, int]]:
    """Of all processes. A person's shell that is still in a slot must not end up in another task's."""
    found = set()
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError):
            about = os.stat(f"/proc/{name}/cwd")  # noqa: PTH116
            found.add((about.st_dev, about.st_ino))
    return found
