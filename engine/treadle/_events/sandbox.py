"""The description of a sandbox. The process runner applies it."""

import os
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import Any, Literal, Self

from treadle._errors import unknown
from treadle._events.destinations import Destinations
from treadle._events.frozen import freeze

KINDS = ("none", "bwrap", "landlock", "container")
LIMITS = ("max_file_size", "max_memory", "max_processes", "max_disk")
SCRATCH = Path("/tmp/treadle")
"""In a container, where the writable paths that are not mounted have their stand-ins."""


@dataclass(frozen=True, kw_only=True)
class ContainerSpec:
    """A running container, and how the host's files appear in it."""

    name: str
    runtime: str = "docker"
    mounts: Mapping[Path, Path] = field(default_factory=dict)
    """Real host path to path inside."""
    env: tuple[str, ...] = ()
    """Names of the engine's variables that go in, unless `hidden_env` keeps them out."""
    cli: str | None = None
    """The agent CLI's path inside."""
    config_dir: Path | None = None
    """The agent CLI's config folder inside."""

    def __post_init__(self) -> None:
        vars(self).update(mounts=freeze({real(host): Path(inside) for host, inside in self.mounts.items()}))

    def mounted(self, path: Path) -> Path | None:
        """Where a mount shows this host path, if one does."""
        return _moved(real(path), self.mounts)


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    kind: Literal["none", "bwrap", "landlock", "container"] = "none"
    writable: tuple[Path, ...] = ()
    """Everything else is read-only."""
    protected: tuple[Path, ...] = ()
    """Read-only although a writable folder holds them. Only bubblewrap can hold a shell to that."""
    hidden: tuple[Path, ...] = ()
    """Not even readable."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables that are set inside, such as the places of caches."""
    hidden_env: tuple[str, ...] = ()
    """Globs for the names of variables that are left outside."""
    pass_env: tuple[str, ...] = ()
    """Names that go in as they are, whatever `hidden_env` and `env` say."""
    note: str = ""
    """Why the sandbox is weaker than was asked for, if it is."""
    container: ContainerSpec | None = None
    """With one, `kind` is "container". Every other path here is still the host's."""
    network: tuple[str, ...] | None = None
    """All that can be reached, from a loopback of its own. None leaves the network open."""
    max_file_size: int | None = None
    """Bytes in any one file that a command writes. None is no limit, as for the next three."""
    max_memory: int | None = None
    """Bytes that a command and all that it starts have in memory."""
    max_processes: int | None = None
    """Processes and threads of a command, at one time."""
    max_disk: int | None = None
    """Bytes in the `metered` folders and the command's temp folder together."""
    metered: tuple[Path, ...] = ()
    visible: tuple[Path, ...] = ()
    """Entries of a hidden folder that a command sees all the same, unless they are hidden by name."""
    allow_mounts: bool = False
    """Lets a command under bubblewrap make a sandbox of its own, and so read a secret that appears later."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(unknown("kind of sandbox", self.kind, KINDS))
        vars(self).update(
            kind="container" if self.container else self.kind,
            writable=tuple(map(_as_path, self.writable)),
            protected=tuple(map(_as_path, self.protected)),
            hidden=tuple(map(_as_path, self.hidden)),
            visible=tuple(map(_as_path, self.visible)),
            metered=tuple(map(_as_path, self.metered)),
            env=freeze(self.env),
        )
        for name in LIMITS:
            if (limit := getattr(self, name)) is not None and not (type(limit) is int and limit > 0):
                raise ValueError(f"{name} is a whole number above 0, or None for no limit, and not {limit!r}")
        if self.network is not None:
            if not isinstance(self.network, list | tuple):
                raise ValueError(f'network is a list, such as ["example.org"], and not {self.network!r}')
            vars(self).update(network=tuple(self.network))
            Destinations(self.network)  # It raises for a bad entry.

    def allowing(self, *, writable: Iterable[Path] = (), pass_env: Iterable[str] = ()) -> Self:
        """This sandbox with more paths writable and more variables let in."""
        return replace(
            self,
            writable=tuple(dict.fromkeys((*self.writable, *writable))),
            pass_env=tuple(dict.fromkeys((*self.pass_env, *pass_env))),
        )

    def within(self, other: "Sandbox") -> bool:
        """Whether this sandbox allows nothing that `other` forbids."""
        return all(_rule(name).within(self, other, name) for name in _field_names(self))

    def over(self, base: "Sandbox") -> Self:
        """This sandbox with `base` beneath it: paths and names add up, and a setting of its own stands."""
        joined = {
            name: _rule(name).join(getattr(self, name), getattr(base, name)) for name in _field_names(self)
        }
        return replace(self, **joined)

    def environ(self, outside: Mapping[str, str]) -> dict[str, str]:
        """The variables of a command inside. Globs match in any case."""
        globs = tuple(self.hidden_env)
        shown = [name for name in outside if not _matches(name, globs)]
        passed = {name: outside[name] for name in self.pass_env if name in outside}
        return {**{name: outside[name] for name in shown}, **self.env, **passed}

    def inside(self, path: Path) -> Path | None:
        """What a command inside calls this host path. None if the container has no such place."""
        if self.container is None:
            return path
        return self.container.mounted(path) or _moved(real(path), self._stand_ins())

    def outside(self, path: Path) -> Path | None:
        """The host's name for a path inside. None if it is the container's own."""
        if self.container is None:
            return path
        places = {**self._stand_ins(), **self.container.mounts}
        return _moved(Path(os.path.normpath(path)), {inside: host for host, inside in places.items()})

    def _stand_ins(self) -> dict[Path, Path]:
        return {path: SCRATCH / path.relative_to("/") for path in map(real, self.writable)}


@dataclass(frozen=True)
class _Rule:
    """How one field of two sandboxes is compared, and joined."""

    within: Callable[[Sandbox, Sandbox, str], bool]
    join: Callable[[Any, Any], Any]


def _field_names(sandbox: Sandbox) -> list[str]:
    return [one.name for one in fields(sandbox)]


def _rule(name: str) -> _Rule:
    if name not in _RULES:
        raise TypeError(f"Sandbox.{name} has no rule that says how it is compared and joined")
    return _RULES[name]


def _same_kind(inner: Sandbox, outer: Sandbox, name: str) -> bool:
    return outer.kind in (inner.kind, "none")


def _same_if_set(inner: Sandbox, outer: Sandbox, name: str) -> bool:
    return getattr(outer, name) in (getattr(inner, name), None)


def _writes_no_more(inner: Sandbox, outer: Sandbox, name: str) -> bool:
    writable = set(map(real, outer.writable))
    rules = writable | set(map(real, outer.protected))
    return all(nearest(real(path), rules) in writable for path in inner.writable)


def _keeps_all(inner: Sandbox, outer: Sandbox, name: str) -> bool:
    return set(getattr(inner, name)) >= set(getattr(outer, name))


def _adds_none(inner: Sandbox, outer: Sandbox, name: str) -> bool:
    return set(getattr(inner, name)) <= set(getattr(outer, name))


def _reaches_no_more(inner: Sandbox, outer: Sandbox, name: str) -> bool:
    if inner.network is None or outer.network is None:
        return outer.network is None
    return Destinations(inner.network).within(Destinations(outer.network))


def _no_higher(inner: Sandbox, outer: Sandbox, name: str) -> bool:
    return bool((getattr(inner, name) or inf) <= (getattr(outer, name) or inf))


def _only_if_allowed(inner: Sandbox, outer: Sandbox, name: str) -> bool:
    return bool(getattr(outer, name) or not getattr(inner, name))


def _grants_nothing(inner: Sandbox, outer: Sandbox, name: str) -> bool:
    return True


def _both(own: tuple[Any, ...], base: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys((*base, *own)))


def _own_if_set(own: object, base: object) -> object:
    return base if own is None else own


_RULES = {
    "kind": _Rule(_same_kind, lambda own, base: base if own == "none" else own),
    "writable": _Rule(_writes_no_more, _both),
    "protected": _Rule(_keeps_all, _both),
    "hidden": _Rule(_keeps_all, _both),
    "env": _Rule(_grants_nothing, lambda own, base: {**base, **own}),
    "hidden_env": _Rule(_keeps_all, _both),
    "pass_env": _Rule(_adds_none, _both),
    "note": _Rule(_grants_nothing, lambda own, base: own or base),
    "container": _Rule(_same_if_set, _own_if_set),
    "network": _Rule(_reaches_no_more, _own_if_set),
    **dict.fromkeys(LIMITS, _Rule(_no_higher, _own_if_set)),
    "visible": _Rule(_adds_none, _both),
    "allow_mounts": _Rule(_only_if_allowed, lambda own, base: own or base),
    "metered": _Rule(_keeps_all, _both),
}


def real(path: Path) -> Path:
    found = os.path.realpath(path)  # Unlike `Path.resolve`, this does not raise on a loop of links.
    return _as_path(path if found == str(path) else found)


def nearest(path: Path, roots: Container[Path]) -> Path | None:
    """The deepest of `roots` that holds `path`, or is it."""
    return next(filter(roots.__contains__, lineage(path)), None)


@lru_cache(maxsize=4096)
def lineage(path: Path) -> tuple[Path, ...]:
    """The path, and each folder above it. Every command asks for the same ones, and pathlib is slow."""
    return (path, *path.parents)


def _as_path(path: str | Path) -> Path:
    """`Path(path)` would parse a path anew, and a sandbox is copied several times for each command."""
    return path if isinstance(path, Path) else Path(path)


@lru_cache(maxsize=4096)
def _matches(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.upper(), glob.upper()) for glob in globs)


def _moved(path: Path, places: Mapping[Path, Path]) -> Path | None:
    root = nearest(path, places)
    return None if root is None else places[root] / path.relative_to(root)
