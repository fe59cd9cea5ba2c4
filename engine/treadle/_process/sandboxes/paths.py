"""What a sandbox's paths come to on the disk, at the moment a command starts."""

import os
from pathlib import Path

from treadle._events.sandbox import Sandbox, nearest, real


def hidden(sandbox: Sandbox) -> set[Path]:
    return set(map(real, sandbox.hidden))


def visible(sandbox: Sandbox) -> set[Path]:
    """A link stays a link, so that it shows nothing that is hidden where it leads."""
    return {real(path.parent) / path.name for path in sandbox.visible} - hidden(sandbox)


def writable(sandbox: Sandbox) -> set[Path]:
    """The writable paths that exist. One that is also hidden stays hidden."""
    roots = set(map(real, sandbox.writable))

    def led_away(path: Path) -> bool:
        # An earlier command may have swapped a path inside a writable tree for a link to anywhere.
        return any(step.is_symlink() and nearest(real(step.parent), roots) for step in (path, *path.parents))

    found = {real(path) for path in sandbox.writable if os.access(path, os.F_OK) and not led_away(path)}
    rules = found | set(map(real, sandbox.protected))
    found |= {path for path in visible(sandbox) if nearest(path, rules) in found and not path.is_symlink()}
    return found - hidden(sandbox)
