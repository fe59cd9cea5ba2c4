"""A slot, whose work it holds, and what a save of it gives.

ROOT/NAME/repo       the slot itself
ROOT/NAME/saved.git  where its work is committed, for the main repository to fetch
ROOT/NAME/made       the changes that are not the agent's
ROOT/NAME/modules/   those two again, for each submodule
ROOT/NAME/kept       `taken` and `saved`, if the slot has stayed for a person
ROOT/NAME.json       whose work it holds. Without this file there is nothing to save.
ROOT/spare-*/        a closed slot's untouched files, for the next slot
ROOT/warm/NAME/      what `keep` names, between two slots of that name, and in `start` the last one's commit
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from treadle_plugins.factory.slots.inventory import CheckedOut
from treadle_plugins.factory.slots.left_out import LeftOut
from treadle_plugins.factory.slots.opening import Opened
from treadle_plugins.factory.slots.snapshot import Snapshot
from treadle_plugins.factory.slots.stamps import Stamp
from treadle_plugins.factory.slots.strays import Strays
from treadle_plugins.factory.slots.submodules import SubmoduleWork


@dataclass(frozen=True, kw_only=True)
class Owner:
    task_id: str
    job: str
    ref: str
    base: str
    start: str
    copied: list[str]


@dataclass(frozen=True)
class Saved:
    commit: str
    whole: bool = False
    """Whether the slot held nothing else, not even an ignored file, an empty folder or an odd mode."""
    left_out: tuple[LeftOut, ...] = ()
    ignored: tuple[str, ...] = ()
    """What git ignores in the slot, but for what `setup` and gates made. A folder stands for all in it."""

    @property
    def needs_person(self) -> bool:
        """Whether the commit must not land as it is."""
        return any(item.needs_person for item in self.left_out)

    @property
    def files_with_secrets(self) -> list[str]:
        return [f"{item.path} (from {item.detail})" for item in self.left_out if item.kind == "secret"]


@dataclass(eq=False)
class Slot:
    home: Path
    start: str = ""
    copied: list[str] = field(default_factory=list)
    problem: str = ""
    """The `setup` command that failed, or the submodule or LFS content that is missing, with the error."""
    owner: Owner | None = None
    saved: str | None = None
    taken: str | None = None
    """The commit in `saved.git` from which `saved` was made, by taking out any secrets."""
    leaks: list[LeftOut] = field(default_factory=list)
    """Where that commit has them."""
    opened: Opened = field(default_factory=Opened)
    checked_out: CheckedOut | None = None
    """None if its files are not fit to pass on to another slot."""
    told: set[tuple[str, str]] = field(default_factory=set)
    """The kind and the path of each thing that the agent knows to be left out."""
    submodules: SubmoduleWork | None = None
    passes_on: bool = False
    """Whether the next slot at this place gets what `keep` names."""
    last_read: tuple[Stamp, Snapshot] | None = None
    """What the last save found, with the slot's stamp from just before it."""
    settled: Stamp | None = None
    """The slot's stamp from when it was last made ready for a gate."""

    def __post_init__(self) -> None:
        self.strays = Strays(self.home)

    @classmethod
    def left_at(cls, home: Path) -> Self:
        """As its files describe it. Raises `ValueError` or `TypeError` if they are damaged."""
        slot = cls(home)
        if slot.label.exists():
            slot.owner = Owner(**json.loads(slot.label.read_bytes()))
        if (home / "kept").exists():
            slot.taken, _, slot.saved = (home / "kept").read_text().partition(" ")
        return slot

    @property
    def path(self) -> Path:
        return self.home / "repo"

    @property
    def label(self) -> Path:
        return self.home.with_name(f"{self.home.name}.json")
