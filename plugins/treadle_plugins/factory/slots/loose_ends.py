"""What an agent has left half done in git, so that its folder is not all that it meant to land."""

import os

from treadle_plugins.factory.slots.clone import Clone
from treadle_plugins.factory.slots.left_out import LeftOut
from treadle_plugins.git import shown

_OPERATIONS = {
    "rebase-merge": "the rebase",
    "rebase-apply": "the rebase or `git am`",
    "sequencer": "the cherry-pick or revert",
    "BISECT_START": "the bisection",
}
"""By the entry that each has in `.git`. A merge is none of them, because the folder holds all of it."""


def loose_ends(clone: Clone) -> list[LeftOut]:
    """Just after a save, whose lists it reads."""
    under_way = [what for name, what in _OPERATIONS.items() if os.path.lexists(clone.work / ".git" / name)]
    conflicted = {entry.partition("\t")[2] for entry in clone.listed("conflicted")}
    return [
        *(LeftOut("unfinished", what) for what in under_way),
        *(LeftOut("conflict", shown(name)) for name in clone.listed("marked") if name in conflicted),
        *(LeftOut("aside", f"the commit {shown(commit)}") for commit in dict.fromkeys(clone.listed("apart"))),
    ]
