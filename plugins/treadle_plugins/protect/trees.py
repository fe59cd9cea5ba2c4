"""Reading and making commits in the main repository. Nothing here looks at a slot, which was the agent's."""

import os
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from treadle import TempFolder
from treadle_plugins.git import Git

_ENTRY = re.compile(rb":(\d+) \d+ (\w+) \w+ \w+\0([^\0]*)\0")
_LINK = "120000"
_CONVERSIONS = ("working-tree-encoding", "eol", "ident", "filter")
_SETTINGS = (
    *("user.name=Treadle", "user.email=treadle@localhost"),
    *("core.ignoreCase=false", "core.sparseCheckout=false", "core.splitIndex=false"),
)


@dataclass(frozen=True)
class Entry:
    """A path as the older of two commits has it. The mode of one that it lacks is all zeros."""

    path: str
    mode: str
    object_id: str


async def changes(git: Git, old: str, new: str) -> list[Entry]:
    """A rename is a deletion and an addition."""
    flags = ("-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none")
    with TempFolder() as scratch:
        listing = Path(scratch, "listing")  # That of a large tree is too long for a command's output.
        await git("diff-tree", *flags, f"--output={listing}", old, new, "--")
        found = _ENTRY.findall(listing.read_bytes())
    return [Entry(os.fsdecode(path), mode.decode(), object_id.decode()) for mode, object_id, path in found]


async def entries(git: Git, commit: str) -> list[Entry]:
    return await changes(git, commit, await git("hash-object", "-t", "tree", "--stdin", stdin=""))


async def links(git: Git, files: Iterable[Entry]) -> dict[str, str]:
    """Each symbolic link among them, with its target."""
    found = [entry for entry in files if entry.mode == _LINK]
    if not found:
        return {}
    wanted = "".join(f"{entry.object_id}\n" for entry in found)
    done = await git.run("cat-file", "--batch=%(objectsize)", stdin=wanted)
    output, targets, start = done.stdout.encode(errors="surrogateescape"), {}, 0
    for entry in found:
        body = output.index(b"\n", start) + 1
        end = body + int(output[start:body])
        targets[entry.path], start = os.fsdecode(output[body:end]), end + 1
    return targets


async def conversions(git: Git, commit: str, paths: Sequence[str]) -> str:
    """The attributes by which git changes these files as it checks them out of the commit."""
    async with _index_of(git, commit) as git:
        asked = "".join(f"{path}\0" for path in paths)
        return await git("check-attr", "--cached", "-z", "--stdin", *_CONVERSIONS, stdin=asked)


async def with_restored(git: Git, commit: str, originals: Iterable[Entry], parent: str) -> str:
    """A commit on `parent` that has the files of `commit`, but for these. No ref holds it."""
    # Removals come first, so that a file can take the place of a folder.
    ordered = sorted(originals, key=lambda entry: entry.mode)
    lines = "".join(f"{entry.mode} {entry.object_id}\t{entry.path}\0" for entry in ordered)
    async with _index_of(git, commit) as git:
        await git("update-index", "-z", "--index-info", stdin=lines)
        tree = await git("write-tree", "--missing-ok")
    return await git("commit-tree", tree, "-p", parent, "-m", "The task's work, with the target's tests")


@asynccontextmanager
async def _index_of(git: Git, commit: str) -> AsyncIterator[Git]:
    """Git with an index of its own, so that the checkout's stays as it is."""
    with TempFolder() as scratch:
        git = replace(git, settings=_SETTINGS, env={"GIT_INDEX_FILE": f"{scratch}/index"})
        await git("read-tree", commit)
        yield git
