"""Working on a commit's files through a scratch index, so that the checkout's stays as it is."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace

from treadle import TempFolder
from treadle_plugins.git import Git
from treadle_plugins.git_objects import Difference

_SETTINGS = ("core.ignoreCase=false", "core.sparseCheckout=false", "core.splitIndex=false")


@asynccontextmanager
async def index_of(git: Git, tree: str) -> AsyncIterator[Git]:
    """Git with an index of its own, which holds that tree or commit."""
    with TempFolder() as scratch:
        git = replace(git, settings=_SETTINGS, env={"GIT_INDEX_FILE": f"{scratch}/index"})
        await git("read-tree", tree)
        yield git


async def with_undone(git: Git, tree: str, changes: Iterable[Difference]) -> str:
    """The id of a tree like that one, in which each of these paths is as its old side has it."""
    # Removals come first, so that a file can take the place of a folder.
    ordered = sorted(changes, key=lambda change: change.old_mode)
    lines = "".join(f"{change.old_mode} {change.old_id}\t{change.path}\0" for change in ordered)
    async with index_of(git, tree) as git:
        await git("update-index", "-z", "--index-info", stdin=lines)
        return await git("write-tree", "--missing-ok")
