"""What an agent has left half done in git, so that its folder is not all that it meant to land."""

import os
from collections.abc import Iterable

from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.clone import Clone
from treadle_plugins.factory.slots.left_out import LeftOut
from treadle_plugins.git import shown

_MARKER = "^(<{7,}|>{7,}) "
_OPERATIONS = {
    "rebase-merge": "the rebase",
    "rebase-apply": "the rebase or `git am`",
    "sequencer": "the cherry-pick or revert",
    "BISECT_START": "the bisection",
}
"""By the entry that each has in `.git`. A merge is none of them, because the folder holds all of it."""


def note_conflicts(clone: Clone, names: Iterable[str]) -> None:
    """Markers in these files count in a fresh slot too, because an earlier agent met a conflict there."""
    if entries := [os.fsencode(f"\t{name}\0") for name in names]:
        with (clone.folder / "conflicted").open("ab") as file:
            file.writelines(entries)


async def loose_ends(clone: Clone, repo: Repository, base: str, commit: str) -> list[LeftOut]:
    """Just after the save that gave `commit`, whose lists it reads."""
    under_way = [what for name, what in _OPERATIONS.items() if os.path.lexists(clone.work / ".git" / name)]
    conflicted = {shown(entry.partition("\t")[2]) for entry in clone.listed("conflicted")}
    marked = await repo.merger.with_new_lines(base, commit, _MARKER) if conflicted else []
    return [
        *(LeftOut("unfinished", what) for what in under_way),
        *(LeftOut("conflict", shown(name)) for name in marked if shown(name) in conflicted),
        *(LeftOut("aside", f"the commit {shown(other)}") for other in dict.fromkeys(clone.listed("apart"))),
        *(LeftOut("behind", f"the target's commit {other[:10]}") for other in clone.listed("behind")),
    ]
