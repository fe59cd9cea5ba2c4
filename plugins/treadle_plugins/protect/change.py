"""A task's change, as it would land now."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from treadle import Api
from treadle_plugins import TaskMerge, TrialMerge
from treadle_plugins.git import Git
from treadle_plugins.git_objects import Difference, ObjectReader
from treadle_plugins.protect import trees
from treadle_plugins.protect.matching import Selection


@dataclass(frozen=True)
class Change:
    git: Git
    old: str
    new: str
    entries: Sequence[Difference]
    """What differs between the two commits."""
    files: Sequence[str]
    """All that the old commit has."""
    links: dict[str, str]

    @classmethod
    async def of(cls, api: Api, objects: ObjectReader, e: TaskMerge) -> Self:
        # A merge follows the target's renames, so the task may change a file that it never touched. Work that
        # has a conflict is judged as it stands, and again once an agent has mended it.
        trial = await api.emit(TrialMerge(base=e.base, commit=e.commit))
        old, new = (trial.tip, trial.commit) if trial.tip and trial.commit else (e.base, e.commit)
        git = Git(api, api.session.cwd)
        changed, before = await objects.differences(old, new), await objects.files(old)
        return cls(
            git, old, new, changed, [entry.path for entry in before], await trees.links(objects, before)
        )

    async def touching(self, patterns: Sequence[str], *, through_links: bool = True) -> list[Difference]:
        """The entries that change what a checkout has at these paths."""
        selection = Selection(patterns, self.links if through_links else {})
        found = [entry for entry in self.entries if entry.path in selection]
        attributes = [e for e in self.entries if PurePosixPath(e.path).name.lower() == ".gitattributes"]
        if attributes and (files := selection.among(self.files)):
            before, after = [await trees.conversions(self.git, side, files) for side in (self.old, self.new)]
            if before != after:
                found += attributes
        return [*dict.fromkeys(found)]

    async def without(self, entries: Sequence[Difference]) -> str:
        """A commit with all the rest of the change."""
        return await trees.with_restored(self.git, self.new, entries, self.old)
