"""Reading and making commits in the main repository. Nothing here looks at a slot, which was the agent's."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from treadle_plugins.git import Git
from treadle_plugins.git_index import index_of, with_undone
from treadle_plugins.git_objects import LINK, Difference, ObjectReader

_CONVERSIONS = ("working-tree-encoding", "eol", "ident", "filter")
_IDENTITY = ("user.name=Treadle", "user.email=treadle@localhost")


async def links(objects: ObjectReader, files: Iterable[Difference]) -> dict[str, str]:
    """Each symbolic link among them, with its target."""
    found = [file for file in files if file.old_mode == LINK]
    return {link.path: os.fsdecode((await objects.read(link.old_id))[1]) for link in found}


async def conversions(git: Git, commit: str, paths: Sequence[str]) -> str:
    """The attributes by which git changes these files as it checks them out of the commit."""
    async with index_of(git, commit) as git:
        asked = "".join(f"{path}\0" for path in paths)
        return await git("check-attr", "--cached", "-z", "--stdin", *_CONVERSIONS, stdin=asked)


async def with_restored(git: Git, commit: str, originals: Iterable[Difference], parent: str) -> str:
    """A commit on `parent` that has the files of `commit`, but for these. No ref holds it."""
    tree, message = await with_undone(git, commit, originals), "The task's work, with the target's tests"
    return await replace(git, settings=_IDENTITY)("commit-tree", tree, "-p", parent, "-m", message)
