"""Reading and making commits in the main repository. Nothing here looks at a slot, which was the agent's."""

import os
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from treadle import TempFolder
from treadle_plugins.git import Git
from treadle_plugins.git_objects import LINK, Difference, ObjectReader

_CONVERSIONS = ("working-tree-encoding", "eol", "ident", "filter")
_SETTINGS = (
    *("user.name=Treadle", "user.email=treadle@localhost"),
    *("core.ignoreCase=false", "core.sparseCheckout=false", "core.splitIndex=false"),
)


async def links(objects: ObjectReader, files: Iterable[Difference]) -> dict[str, str]:
    """Each symbolic link among them, with its target."""
    found = [file for file in files if file.old_mode == LINK]
    return {link.path: os.fsdecode((await objects.read(link.old_id))[1]) for link in found}


async def conversions(git: Git, commit: str, paths: Sequence[str]) -> str:
    """The attributes by which git changes these files as it checks them out of the commit."""
    async with _index_of(git, commit) as git:
        asked = "".join(f"{path}\0" for path in paths)
        return await git("check-attr", "--cached", "-z", "--stdin", *_CONVERSIONS, stdin=asked)


async def with_restored(git: Git, commit: str, originals: Iterable[Difference], parent: str) -> str:
    """A commit on `parent` that has the files of `commit`, but for these. No ref holds it."""
    # Removals come first, so that a file can take the place of a folder.
    ordered = sorted(originals, key=lambda entry: entry.old_mode)
    lines = "".join(f"{entry.old_mode} {entry.old_id}\t{entry.path}\0" for entry in ordered)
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
