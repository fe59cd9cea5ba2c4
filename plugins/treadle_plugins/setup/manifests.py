"""The files at a project's top, and the recipe that is read from them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treadle import SetupError, read_text


@dataclass
class Recipe:
    setup: list[str] = field(default_factory=list)
    gate: list[str] = field(default_factory=list)
    chores: list[str] = field(default_factory=list)
    """What the person has to settle."""
    keep: list[str] = field(default_factory=list)
    """The folders that `setup` or the gate fills."""
    prunes: bool = True
    """Whether `setup` removes from those a package that the project has dropped."""


@dataclass(frozen=True)
class Manifests:
    root: Path
    ignored: Collection[str]
    """Names at the top that git ignores, so that no slot will have them."""

    def has(self, name: str) -> bool:
        return (self.root / name).is_file() and name not in self.ignored

    def lines(self, name: str) -> list[str]:
        return read_text(self.root / name).splitlines()

    def parse(self, name: str, loads: Callable[[str], object]) -> Mapping[str, Any]:
        try:
            parsed = loads(read_text(self.root / name)) if self.has(name) else {}
        except (ValueError, RecursionError) as error:
            kind = name.rpartition(".")[2].upper()
            raise SetupError(f"{self.root / name}: not valid {kind}: {error}") from None
        if not isinstance(parsed, dict):
            raise SetupError(f"{self.root / name}: it should hold one object, in braces")
        return parsed


def table(tree: Any, *keys: str) -> Mapping[str, Any]:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree if isinstance(tree, dict) else {}


def head(path: Path) -> bytes:
    """Source files are searched as bytes, since they come in any encoding."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(1 << 20).removeprefix(b"\xef\xbb\xbf")
