"""The paths that `keep` names, on their way from one slot to the next at the same place.

Between two slots they lie in `ROOT/warm/PLACE/`, where no sandbox can write. Each moves by one rename, so a
crash leaves it whole or gone.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from treadle import Api
from treadle_plugins.factory.slots.clone import Clone
from treadle_plugins.factory.slots.trash import Trash
from treadle_plugins.git import shown

FOLDER = "warm"


class Warmth:
    """Owns the folder `warm`, and what the operator has been told of paths that cannot be kept."""

    def __init__(self, api: Api, keep: Sequence[str], root: Path, trash: Trash) -> None:
        self._api, self._folder, self._trash = api, root / FOLDER, trash
        paths = set(map(Path, keep))
        self._paths = sorted(path for path in paths if paths.isdisjoint(path.parents))
        self._told: set[tuple[Path, str]] = set()

    async def bring_in(self, clone: Clone, *, as_copy: bool) -> bool:
        """Give a fresh slot what the last one at its place has left. Gives whether there was anything."""
        shelf, brought = self._folder / clone.home.name, []
        for path in self._paths:
            source, place = shelf / _key(path), clone.work / path
            if not os.path.lexists(source):
                continue
            if os.path.lexists(place) or not _is_direct(place):
                self._tell(path, "git tracks it, or `copy` has it")
            elif not await self._fill(source, place, as_copy=as_copy):
                await self._trash.put(place)
            # It is judged with its content, because a virtual environment ignores itself.
            elif await _is_ignored(clone, path):
                brought.append(path)
            else:
                self._tell(path, "git does not ignore it. Name it in .gitignore")
                await self._trash.put(place)
        if not as_copy:
            await self.drop(clone)
        return bool(brought)

    def take_out(self, clone: Clone, start: str) -> None:
        """From a slot that was opened at the commit `start`, and in which nothing runs any more."""
        shelf = self._folder / clone.home.name
        for path in self._paths:
            place = clone.work / path
            if not _is_direct(place):
                self._tell(path, "a slot has a link there, or on the way to it")
                continue
            with suppress(OSError):  # If it is not there or will not move, the next slot starts cold.
                shelf.mkdir(parents=True, exist_ok=True)
                (shelf / "start").write_text(start)
                place.rename(shelf / _key(path))

    def last_start(self, clone: Clone) -> str:
        with suppress(OSError):
            return (self._folder / clone.home.name / "start").read_text()
        return ""

    async def drop(self, clone: Clone) -> None:
        await self._trash.put(self._folder / clone.home.name)

    async def drop_if_unwanted(self) -> None:
        if not self._paths:
            await self._trash.put(self._folder)

    async def _fill(self, source: Path, place: Path, *, as_copy: bool) -> bool:
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            if as_copy:
                return not (await self._api.process.run(["cp", "-a", source, place])).exit_code
            source.rename(place)
        except OSError:
            return False
        return True

    def _tell(self, path: Path, why: str) -> None:
        if (path, why) not in self._told:
            self._told.add((path, why))
            self._api.session.tell(f"factory: {shown(path)} is not kept, because {why}.")


async def _is_ignored(clone: Clone, path: Path) -> bool:
    unignored = ("ls-files", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
    return await clone.theirs.ask("--literal-pathspecs", *unignored, "--", path) == ""


def _key(path: Path) -> str:
    return sha256(os.fsencode(path)).hexdigest()[:12]


def _is_direct(place: Path) -> bool:
    return os.path.realpath(place) == str(place) and not os.path.islink(place)  # noqa: PTH114 (pathlib's may raise)
