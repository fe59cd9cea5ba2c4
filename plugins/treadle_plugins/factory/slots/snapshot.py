"""Reading a slot: a commit of each repository in it, and what those commits lack."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import anyio

from treadle_plugins.factory.merging import UNFINISHED
from treadle_plugins.factory.slots.clone import Clone, gitlinks
from treadle_plugins.factory.slots.stamps import Stamp
from treadle_plugins.git import GitError
from treadle_plugins.git_objects import SUBMODULE

Script = Literal["save", "disown"]


@dataclass(kw_only=True)
class Snapshot:
    """Of one clone. Its paths are from the top of the slot."""

    clone: Clone
    commit: str = ""
    """In the clone's `saved.git`. Only `save` makes one."""
    beyond_head: bool = False
    """Whether the clone holds edits, branches or stashes that its own HEAD lacks."""
    whole: bool = False
    moved: bool = False
    """For a submodule, whether its parent now points to another commit than at the start."""
    has_links: bool = False
    has_odd_files: bool = False
    """Whether it has what a checkout would not make: another mode, a hard link, a pipe or a socket."""
    ignored: list[Path] = field(default_factory=list)
    """A folder stands for all that it holds."""
    unsavable: list[Path] = field(default_factory=list)
    git_folders: list[Path] = field(default_factory=list)
    submodules: list["Snapshot"] = field(default_factory=list)

    def walk(self) -> Iterator["Snapshot"]:
        yield self
        for submodule in self.submodules:
            yield from submodule.walk()


@dataclass(frozen=True, kw_only=True)
class Known:
    """What a script need not find out. Any of it may be missing."""

    stamp: Stamp | None = None
    """A fresh one."""
    sole_tip: str = ""
    """The agent's HEAD, if it has moved no other branch or tag."""
    start_tree: str = ""
    index_time: int | None = None
    """One that the checkout's index can be given, so that git reads only the files that have changed."""


_NOTHING = Known()


async def take(
    clone: Clone,
    script: Script,
    identity: tuple[str, str],
    start: str,
    copied: Sequence[str] = (),
    base: str = "",
    known: Known = _NOTHING,
) -> Snapshot:
    """Run `script` on the clone, and on each submodule that has files.

    `base` is the target's commit that the work is built on.
    """
    began_with, links = await _links(clone)
    submodules, failed = [], []
    for path, staged in links.items():
        inner = clone.submodule(path)
        if _is_empty(inner.work):
            continue
        try:
            head = (await inner.run(["adopt"], staged, *identity)).strip()
            # The agent may move a submodule by checking out a commit there, or by staging one.
            if head and head != began_with.get(path):
                links[path] = head
            submodules.append(await take(inner, script, identity, "refs/treadle/start"))
            submodules[-1].moved = links[path] != began_with.get(path)
        except GitError:
            failed.append(inner.path)
    _write_links(clone, began_with, links)
    is_small = known.stamp and known.stamp.is_small
    is_flat = "yes" if known.stamp and not known.stamp.has_inner_git else ""
    has_index = "yes" if known.index_time else ""
    if known.index_time:
        shutil.copyfile(clone.saved_git / "index", clone.folder / "index")
        os.utime(clone.folder / "index", ns=(known.index_time, known.index_time))
    facts = (known.sole_tip, known.start_tree, has_index, is_flat)
    output = await clone.run(["stage", "elsewhere", script], start, base, UNFINISHED, *facts, *copied)

    snapshot = Snapshot(clone=clone, submodules=submodules, unsavable=failed, has_links=bool(links))
    snapshot.ignored = [clone.path / name for name in clone.listed("ignored")]
    snapshot.unsavable += [clone.path / name for name in dict.fromkeys(clone.listed("unsaved"))]
    skipped = {*snapshot.ignored, *(clone.path / path for path in links)}
    if is_small:
        _find_what_git_passes_over(snapshot, skipped)
    else:
        await anyio.to_thread.run_sync(_find_what_git_passes_over, snapshot, skipped)
    if script == "save":
        snapshot.commit, more, lacking = output.split("\n", 2)
        clone.set_saved(snapshot.commit)
        snapshot.beyond_head = bool(more)
        is_odd = snapshot.has_odd_files or snapshot.unsavable or snapshot.git_folders
        snapshot.whole = not (lacking or submodules or is_odd)
    return snapshot


async def _links(clone: Clone) -> tuple[dict[str, str], dict[str, str]]:
    """The submodules that the clone began with, and those that it has now, with their staged commits."""
    is_listed = (clone.folder / "links.start").exists()
    if is_listed and not (clone.listed("links.start") or os.path.lexists(clone.work / ".gitmodules")):
        return {}, {}
    await clone.run(["links"])
    began_with = gitlinks(clone.listed("links.start"))
    staged = (
        gitlinks(clone.listed("links.theirs")) if (clone.folder / "links.theirs").exists() else began_with
    )
    # Any other nested repository that the agent has staged counts as plain files.
    real = {*began_with, *(entry.partition("\n")[2] for entry in clone.listed("links.named"))}
    return began_with, {path: id for path, id in staged.items() if path in real and _is_folder(clone, path)}


def _write_links(clone: Clone, began_with: dict[str, str], links: dict[str, str]) -> None:
    """Tell the stage script which submodules the commit has."""
    if not (began_with or links or (clone.folder / "links").exists()):
        return
    removed = [f"0 {commit}\t{path}\0" for path, commit in began_with.items() if path not in links]
    kept = [f"{SUBMODULE} {commit}\t{path}\0" for path, commit in links.items()]
    (clone.folder / "links").write_bytes(os.fsencode("".join([*removed, *kept])))
    (clone.folder / "linked").write_bytes(os.fsencode("".join(f"{path}\0" for path in links)))


def _find_what_git_passes_over(snapshot: Snapshot, skipped: set[Path]) -> None:
    """Git says nothing of an odd file or one named `.git`, and only warns of a folder that it cannot open."""
    clone = snapshot.clone
    allowed = stat.S_IMODE(clone.saved_git.stat().st_mode)  # The same umask has made this folder.
    was_refused = b"Permission denied" in (clone.folder / "warnings").read_bytes()
    folders = [clone.path]
    while folders:
        folder = folders.pop()
        place = clone.home / "repo" / folder
        try:
            # Root can read what git could not, because the sandbox takes that right away.
            if was_refused and place.stat().st_mode & 0o500 != 0o500:
                raise PermissionError
            entries = list(os.scandir(place))
        except FileNotFoundError:
            continue
        except OSError:
            snapshot.unsavable.append(folder)
            continue
        for entry in entries:
            if entry.name == ".git":
                if folder != clone.path:
                    snapshot.git_folders.append(folder / entry.name)
                continue
            snapshot.has_odd_files = snapshot.has_odd_files or _is_odd(entry, allowed)
            if entry.is_dir(follow_symlinks=False) and folder / entry.name not in skipped:
                folders.append(folder / entry.name)


def _is_odd(entry: os.DirEntry[str], allowed: int) -> bool:
    try:
        about = entry.stat(follow_symlinks=False)
    except OSError:
        return True
    if stat.S_ISREG(about.st_mode):
        return about.st_nlink > 1 or stat.S_IMODE(about.st_mode) not in (allowed & 0o666, allowed & 0o777)
    return not entry.is_symlink() and about.st_mode != stat.S_IFDIR | allowed


def _is_folder(clone: Clone, path: str) -> bool:
    """Whether it is a folder of the clone itself, to which no link leads."""
    place = clone.work / path
    return os.path.realpath(place) == str(place) and os.path.isdir(place)  # noqa: PTH112 (pathlib's may raise)


def _is_empty(folder: Path) -> bool:
    try:
        return not any(folder.iterdir())
    except OSError:
        return False
