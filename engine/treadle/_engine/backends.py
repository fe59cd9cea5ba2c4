"""Finding backends by name: the shipped ones, and those that packages add by entry point."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import entry_points
from typing import Any

from treadle._engine.options import build
from treadle._errors import SetupError, describe, unknown
from treadle.backends import Acp, Backend, Builtin, Claude, Codex, Gemini, Opencode

GROUP = "treadle.backends"
# These are not looked up, because reading every package's entry points would slow each start.
_SHIPPED: Mapping[str, Callable[..., Backend]] = {
    "builtin": Builtin,
    "claude": Claude,
    "codex": Codex,
    "gemini": Gemini,
    "opencode": Opencode,
}
_MEMBERS = ("name", "abilities", "check", "conversation")


class Backends(Mapping[str, Backend]):
    """Owns a session's backends. One that was not given is made on first use, with its defaults."""

    def __init__(self, given: Iterable[Backend]) -> None:
        self._made = {backend.name: backend for backend in given}

    def __getitem__(self, name: str) -> Backend:
        if name not in self._made:
            if name not in self:
                raise KeyError(name)
            self._made[name] = load_backend(name)
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._made or name in _SHIPPED or name in _installed()

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys((*_SHIPPED, *_installed(), *self._made)))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def load_backend(name: str, options: Mapping[str, Any] | None = None) -> Backend:
    """A shipped or installed backend, or with the option `command` any ACP agent. Raises `SetupError`."""
    options, where = options or {}, f"backend {name}"
    if name in _SHIPPED:
        return build(_SHIPPED[name], options, where)
    if name in _installed():
        return _load_installed(name, options, where)
    if "command" in options:
        return build(Acp, {**options, "name": name}, where)
    raise SetupError(
        f"{unknown('backend', name, Backends(()))} Any other needs a command in [backends.{name}]."
    )


def _installed() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def _load_installed(name: str, options: Mapping[str, Any], where: str) -> Backend:
    entry = entry_points(group=GROUP)[name]
    try:
        make = entry.load()
    except Exception as error:
        raise SetupError(f"{where}: {entry.value} cannot be loaded: {describe(error)}") from error
    if not callable(make):
        raise SetupError(f"{where}: its entry point must name a class, and {entry.value} is none")
    backend: Backend = build(make, options, where)
    if missing := [member for member in _MEMBERS if not hasattr(backend, member)]:
        raise SetupError(f"{where}: {entry.value} lacks {', '.join(missing)}")
    if backend.name != name:
        raise SetupError(f"{where}: its `name` is {backend.name!r}, and must be that of its entry point")
    return backend
