"""The event with which `protect` asks the other plugins what they rely on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from treadle import Event, event


@event("protect.list")
class ProtectList(Event[None]):
    """Gathers what `protect` guards by default. A hook adds to it with `next(e.including(...))`."""

    files: Sequence[str | Path] = ()
    """Absolute, or relative to the working folder. They need not exist."""
    commands: Sequence[str] = ()
    """Shell commands, which stand for the scripts that they name."""

    def including(self, *, files: Iterable[str | Path] = (), commands: Iterable[str] = ()) -> Self:
        return replace(self, files=(*self.files, *files), commands=(*self.commands, *commands))
