"""How the guard reads and compares paths."""

import os
from collections.abc import Iterable
from pathlib import Path

from treadle import Api


def inside(path: Path, roots: Iterable[Path]) -> Path | None:
    """The first of `roots` that holds `path`, or is it. Whole components are compared."""
    text = f"{path}/"  # pathlib's is_relative_to is some 30 times slower, and this runs for every call
    return next((root for root in roots if text.startswith(f"{str(root).rstrip('/')}/")), None)


def real_path(name: str, cwd: Path) -> Path:
    """Where the system would go for `name`, whether or not it exists. Raises `ValueError` if nowhere."""
    given = str(cwd / os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for ~typo)
    real = os.path.realpath(given)
    # At a loop realpath stops resolving, and what it leaves may still hold links.
    if real != given and os.path.realpath(real) != real:
        raise ValueError("its links form a loop")
    return Path(real)


def home(api: Api) -> Path:
    return Path(api.env.get("HOME") or Path.home())


def option_path(api: Api, name: str | Path) -> Path:
    """A path from the options, which may begin with `~` or be relative to the working folder."""
    path = Path(name)
    if path.parts[:1] == ("~",):
        return home(api).joinpath(*path.parts[1:])
    return api.session.cwd / os.path.expanduser(path)  # noqa: PTH111
