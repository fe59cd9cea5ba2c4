"""The files of a slot that its saved commit does not have, and which of them are the agent's."""

import json
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from treadle_plugins.factory.slots.left_out import LeftOut
from treadle_plugins.factory.slots.snapshot import Snapshot
from treadle_plugins.git import shown


class Strays:
    """Owns two lists in a slot's home, which a later run reads too: what the agent wrote, and what it didn't.

    A stray is a file or folder that no commit can or will have.
    """

    def __init__(self, home: Path) -> None:
        self._home = home
        self._at_last_save: set[Path] = set()
        self._lists: dict[str, set[Path]] = {}

    def note_written(self, paths: Collection[Path]) -> None:
        if paths and self._home.exists():
            self._store("written", {*self._load("written"), *paths})

    def disown(self, top: Snapshot) -> None:
        """Those that have appeared since the last save are not the agent's."""
        self._store("not-theirs", _all_strays(top) - self._at_last_save)

    def left_out(self, top: Snapshot, copied: Iterable[str]) -> list[LeftOut]:
        self._at_last_save = theirs = _all_strays(top) - self._load("not-theirs")
        slot, items = self._home / "repo", []
        for snapshot in top.walk():
            unsavable, git_folders = set(snapshot.unsavable) & theirs, set(snapshot.git_folders) & theirs
            items += [LeftOut("unsavable", shown(path), place=shown(slot)) for path in sorted(unsavable)]
            items += [LeftOut("git-folder", shown(path)) for path in sorted(git_folders)]
        ignored, copies = {path for one in top.walk() for path in one.ignored}, set(map(Path, copied))
        for path in sorted(self._load("written")):
            places = {path, *path.parents}
            if places & (ignored | copies) and os.path.lexists(slot / path):
                items.append(LeftOut("copied" if places & copies else "ignored", shown(path)))
        return items

    def ignored(self, top: Snapshot) -> list[str]:
        """All that git ignores, but for what `setup` and gates made. Most of it is the output of builds."""
        return sorted(shown(path) for one in top.walk() for path in one.ignored if path in self._at_last_save)

    def _load(self, name: str) -> set[Path]:
        if name in self._lists:
            return self._lists[name]
        try:
            return set(map(Path, json.loads((self._home / name).read_bytes())))
        except (FileNotFoundError, ValueError):
            return set()

    def _store(self, name: str, paths: set[Path]) -> None:
        self._lists[name], draft = paths, self._home / f"{name}.new"
        with suppress(OSError):  # The disk may be full, and only a later run needs the file.
            draft.write_text(json.dumps(sorted(map(str, paths))))
            draft.replace(self._home / name)


def _all_strays(top: Snapshot) -> set[Path]:
    return {path for one in top.walk() for path in (*one.ignored, *one.unsavable, *one.git_folders)}
