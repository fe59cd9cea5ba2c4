"""The event around the factory's `setup` commands, through which they alone can be given a secret."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from treadle import Event, event


@dataclass(frozen=True, kw_only=True)
class SetupResult:
    problem: str = ""
    """The command that failed, and the end of its output. It is empty if all passed."""


@event("slot.setup", result=SetupResult, acts=True, fixed=("slot",))
class SlotSetup(Event[SetupResult]):
    slot: Path
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables for these commands alone. Their values are masked, and taken out of the files left."""
    shared: Sequence[Path] = ()
    """Folders beside the slot, such as caches, in which they may leave such a file."""
