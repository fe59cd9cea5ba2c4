"""`treadle.toml`."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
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
            if self._identity(name) not in map(self._identity, plugins):
                plugins[name] = {}
        return replace(self, plugins=plugins)

    def load_plugins(self) -> list[object]:
        plugins = []
        for name, options in self.plugins.items():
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
        }
        return Engine(
            self.load_plugins() if plugins is None else plugins,
            cwd=self.cwd,
            backends=backends,
            **defaults | options,
        )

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
        else:
            yield unknown("key", key, ("backend", "model", "backends", "plugins"))
