"""What a sandbox's paths come to on the disk, at the moment a command starts."""

import os
from dataclasses import dataclass
from pathlib import Path

from treadle._events.sandbox import Sandbox, lineage, nearest


@dataclass(frozen=True, kw_only=True)
class Paths:
    hidden: set[Path]
    protected: set[Path]
    visible: set[Path]
    """A link among them stays a link, so that it shows nothing that is hidden where it leads."""
    writable: set[Path]
    """Those that exist. One that is also hidden stays hidden."""


class _RealPaths(dict[Path, Path]):
    """A sandbox names dozens of paths in the same few folders, and each of those is looked at once."""

    def __missing__(self, path: Path) -> Path:
        above = lineage(path)[1:2]
        is_direct = above and path.name != ".." and self[above[0]] == above[0] and not os.path.islink(path)  # noqa: PTH114
        self[path] = path if is_direct else Path(os.path.realpath(path))
        return self[path]


def resolve(sandbox: Sandbox) -> Paths:
    real = _RealPaths().__getitem__
    hidden, protected = set(map(real, sandbox.hidden)), set(map(real, sandbox.protected))
    visible = {real(path.parent) / path.name for path in sandbox.visible} - hidden
    roots = set(map(real, sandbox.writable))

    def led_away(path: Path) -> bool:
        # An earlier command may have swapped a path inside a writable tree for a link to anywhere.
        return real(path) != path and any(
            step.is_symlink() and nearest(real(step.parent), roots) for step in lineage(path)
        )

    writable = {real(path) for path in sandbox.writable if os.access(path, os.F_OK) and not led_away(path)}
    rules = writable | protected
    writable |= {path for path in visible if nearest(path, rules) in writable and not path.is_symlink()}
    return Paths(hidden=hidden, protected=protected, visible=visible, writable=writable - hidden)
