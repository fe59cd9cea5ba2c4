"""The description of a sandbox. The process runner applies it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from treadle._events.frozen import freeze


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    kind: Literal["none", "bwrap", "landlock", "container"] = "none"
    writable: tuple[Path, ...] = ()
    """Everything else is read-only."""
    hidden: tuple[Path, ...] = ()
    """Not even readable."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables that are set inside, such as the places of caches."""
    hidden_env: tuple[str, ...] = ()
    """Globs for the names of variables that are left outside."""
    pass_env: tuple[str, ...] = ()
    """Names that go in although `hidden_env` matches them."""
    note: str = ""
    """Why the sandbox is weaker than was asked for, if it is."""

    def __post_init__(self) -> None:
        vars(self).update(
            writable=tuple(map(Path, self.writable)),
            hidden=tuple(map(Path, self.hidden)),
            env=freeze(self.env),
        )

    def allowing(self, *, writable: Iterable[Path] = (), pass_env: Iterable[str] = ()) -> Self:
        """This sandbox with more paths writable and more variables let in."""
        return replace(
            self,
            writable=tuple(dict.fromkeys((*self.writable, *writable))),
            pass_env=tuple(dict.fromkeys((*self.pass_env, *pass_env))),
        )

    def within(self, other: "Sandbox") -> bool:
        """Whether this sandbox allows nothing that `other` forbids."""
        return (
            other.kind in (self.kind, "none")
            and all(any(p.resolve().is_relative_to(o.resolve()) for o in other.writable) for p in self.writable)
            and set(self.hidden) >= set(other.hidden)
            and set(self.hidden_env) >= set(other.hidden_env)
            and set(self.pass_env) <= set(other.pass_env)
        )
