"""Bringing the files that a slot has from the last one to its own commit.

That writes little and runs no filter or hook, so it needs no sandbox.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from treadle_plugins.factory.slots.clone import Clone
from treadle_plugins.factory.slots.inventory import CheckedOut
from treadle_plugins.factory.slots.stamps import looking_at
from treadle_plugins.git import Git, GitError


@dataclass(frozen=True)
class Refill:
    last: CheckedOut
    is_gate: bool

    async def check_out(self, clone: Clone, branch: str, commit: str, files: Sequence[str]) -> bool:
        """Write what differs or is missing. Gives whether git takes some file for changed already."""
        git, index, inventory = Git(clone.api, clone.work), clone.work / ".git/index", self.last.inventory
        # Git reads again each file that is as young as the index. The inventory has vouched for the old ones.
        vouched = (inventory.next_second, inventory.next_second)
        os.utime(index, ns=vouched)
        await git("checkout", "--quiet", "--force", "--no-recurse-submodules", "-B", branch, commit)
        if self.is_gate:
            await looking_at(len(files), partial(_blend_in, clone.work, files, inventory.latest))
        elif not self._may_differ(files):
            return False
        try:
            await git("update-index", "--ignore-submodules", "--refresh")
        except GitError:
            return True
        return False

    def _may_differ(self, files: Sequence[str]) -> bool:
        """Whether git could take a file that it has just written for changed."""
        names = {name.casefold() for name in files}
        # That takes an attribute, or two names that the file system does not tell apart.
        has_attributes = any(name.endswith(".gitattributes") for name in names)
        return has_attributes or any(self.last.attributes.values()) or len(names) < len(files)


def _blend_in(top: Path, files: Sequence[str], since: int) -> None:
    """Make each file that was written since then newer than those before it, and no newer than any after it.

    A full checkout writes them in this order, and `make` goes by that for what is up to date.
    """
    times = [os.lstat(f"{top}/{name}").st_mtime_ns for name in files]
    before = min(times, default=0) - 1
    for name, time in zip(files, times, strict=True):
        before = before + 1 if time > since else max(before, time)
        if before != time:
            os.utime(f"{top}/{name}", ns=(before, before), follow_symlinks=False)
