"""`treadle.toml`."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from treadle._engine.backends import load_backend
from treadle._engine.engine import Engine
from treadle._engine.loading import load_plugin
from treadle._errors import SetupError, unknown
from treadle._events.events import Model
from treadle._text import read_text

FILE = "treadle.toml"
Tables = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a working folder. Change them with `dataclasses.replace`."""

    cwd: Path
    backend: str = "builtin"
    model: Model | None = None
    backends: Tables = field(default_factory=dict)
    plugins: Tables = field(default_factory=dict)
    """Each plugin's options, outermost first."""
    blocked: Sequence[str] = ()
    """The plugins that are left out, although they are listed or another would bring them."""

    @classmethod
    def read(cls, cwd: Path | None = None) -> Self:
        """The folder's `treadle.toml`, or the defaults if it has none. Raises `SetupError`."""
        path = (cwd or Path()).resolve() / FILE
        if not path.exists() and not path.is_symlink():
            return cls(cwd=path.parent)
        try:
            settings = tomllib.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise SetupError(f"{path}: not valid TOML: {error}") from None
        if problem := next(_problems(settings), None):
            raise SetupError(f"{path}: {problem}")
        return cls(cwd=path.parent, **settings)

    def including(self, names: Iterable[str]) -> Self:
        """With these plugins too. One that is configured already keeps its place and its options."""
        plugins = dict(self.plugins)
        for name in names:
            if self._is_blocked(name):
                raise SetupError(f"this needs the plugin {name}, which is blocked")
            if self._identity(name) not in map(self._identity, plugins):
                plugins[name] = {}
        return replace(self, plugins=plugins)

    def unblocked(self) -> Tables:
        """`plugins`, less those whose table is blocked."""
        return {name: options for name, options in self.plugins.items() if not self._is_blocked(name)}

    def load_plugins(self) -> list[object]:
        plugins = []
        for name, options in self.unblocked().items():
            with self._blamed(name, "plugins"):
                plugins.append(load_plugin(name, options, cwd=self.cwd))
        return plugins

    def engine(self, plugins: Iterable[object] | None = None, **options: Any) -> Engine:
        """An engine with these settings, whose state is in `.treadle/`. `options` are those of `Engine`."""
        backends = []
        for name, table in self.backends.items():
            with self._blamed(name, "backends"):
                backends.append(load_backend(name, table))
        state_dir = self.cwd / ".treadle"
        defaults: dict[str, Any] = {
            "run_dir": state_dir,
            "state_dir": state_dir,
            "backend": self.backend,
            "model": self.model,
            "blocked": [name for name in self.blocked if not self._is_listed_by_source(name)],
        }
        return Engine(
            self.load_plugins() if plugins is None else plugins,
            cwd=self.cwd,
            backends=backends,
            **defaults | options,
        )

    def _is_blocked(self, name: str) -> bool:
        return self._identity(name) in map(self._identity, self.blocked)

    def _is_listed_by_source(self, name: str) -> bool:
        """An engine knows a file or a class only by its plugin's name, and a blocked one is not read."""
        is_source = name.endswith(".py") or ":" in name
        return is_source and self._identity(name) in map(self._identity, self.plugins)

    def _identity(self, name: str) -> object:
        return (self.cwd / name).resolve() if name.endswith(".py") else name

    @contextmanager
    def _blamed(self, name: str, section: str) -> Iterator[None]:
        try:
            yield
        except SetupError as error:
            if name in getattr(Config.read(self.cwd), section):
                raise SetupError(f"{FILE}: {error}") from error
            raise


def _problems(settings: Mapping[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        if key in ("backend", "model"):
            if not isinstance(value, str):
                yield f"{key} must be text in quotes, not {value!r:.80}"
        elif key in ("backends", "plugins"):
            if not isinstance(value, dict) or not all(isinstance(table, dict) for table in value.values()):
                yield f"{key} must be tables, one for each: [{key}.NAME]"
        elif key == "blocked":
            if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
                yield f'blocked must be a list of plugins, such as ["brakes"], not {value!r:.80}'
        else:
            yield unknown("key", key, ("backend", "model", "blocked", "backends", "plugins"))
