"""The event with which `slot-guard` asks the other plugins where their secrets are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from treadle import Event, event


@event("secret.list")
class SecretList(Event[None]):
    """Gathers more for `slot-guard` to hide. A hook adds to it with `next(e.including(...))`.

    It is raised once, and may come before a plugin's `session.start` hook.
    """

    paths: Sequence[str | Path] = ()
    """Absolute, or relative to the working folder."""
    variables: Sequence[str] = ()
    """Names, or globs for them."""

    def including(self, *, paths: Iterable[str | Path] = (), variables: Iterable[str] = ()) -> Self:
        return replace(self, paths=(*self.paths, *paths), variables=(*self.variables, *variables))
