"""Finding plugins by name."""

import inspect
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from treadle._engine.options import build
from treadle._errors import SetupError, unknown
from treadle._hooks.plugin import is_plugin, plugin_name
from treadle._importing import attribute, load_module


def load_plugin(name: str, options: Mapping[str, Any] | None = None, *, cwd: Path | None = None) -> object:
    """A plugin, named by entry point, by file, or as `module:Class`. Raises `SetupError`."""
    found = find_plugin(name, cwd or Path.cwd())
    if isinstance(found, type):
        found = build(found, options or {}, f"plugin {name}")
    elif options:
        raise SetupError(f"plugin {name}: unknown option {next(iter(options))!r}. Only a class has options.")
    if not is_plugin(found):
        raise SetupError(f"plugin {name}: it has no @on hook and no @tool, so it would do nothing")
    return found


def by_name(plugins: Iterable[object], cwd: Path) -> dict[str, object]:
    """The plugins that an engine is given, loaded if they are names."""
    named: dict[str, object] = {}
    for plugin in plugins:
        if isinstance(plugin, type):
            raise SetupError(f"{plugin.__name__} is a class. A plugin is an object: pass {plugin.__name__}()")
        if inspect.isroutine(plugin) or isinstance(plugin, list | tuple | set | dict | None):
            raise SetupError(f"{plugin!r:.80} is not a plugin: pass an object or a module that has hooks")
        loaded = load_plugin(str(plugin), cwd=cwd) if isinstance(plugin, str | Path) else plugin
        if (name := plugin_name(loaded)) in (*named, "engine"):
            raise SetupError(f"two plugins are named {name!r}: give one a `name` attribute of its own")
        named[name] = loaded
    return named


def find_plugin(name: str, cwd: Path) -> object:
    if name.endswith(".py"):
        return _only_plugin(load_module(name, cwd))
    if ":" not in name:
        installed = entry_points(group="treadle.plugins")
        if name not in installed.names:
            hint = f" For the file, write ./{name}.py." if (cwd / f"{name}.py").is_file() else ""
            raise SetupError(unknown("plugin", name, installed.names) + hint)
        name = f"{installed[name].module}:{installed[name].attr or ''}"
    where, _, member = name.rpartition(":")
    module = load_module(where, cwd)
    return attribute(module, member) if member else module


def _only_plugin(module: ModuleType) -> object:
    own = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    ]
    classes = [cls for cls in dict.fromkeys(own) if is_plugin(cls)]
    if len(classes) > 1:
        names = ", ".join(cls.__name__ for cls in classes)
        raise SetupError(f"{module.__file__} has several plugins ({names}). Name one, as FILE.py:Class.")
    if classes and is_plugin(module):
        raise SetupError(
            f"{module.__file__} has hooks outside its class {classes[0].__name__}. Move them in."
        )
    return classes[0] if classes else module
