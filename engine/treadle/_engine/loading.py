"""Finding plugins by name."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from treadle._engine.options import build
from treadle._errors import SetupError, unknown
from treadle._hooks.manager import ENTRY_POINTS, PluginManager
from treadle._hooks.plugin import is_plugin, lost_hooks
from treadle._importing import attribute, importing, load_module


def load_plugin(name: str, options: Mapping[str, Any] | None = None, *, cwd: Path | None = None) -> object:
    """A plugin, named by entry point, by file, or as `module:Class`. Raises `SetupError`."""
    return make_plugin(name, find_plugin(name, cwd or Path.cwd(), PluginManager()), options)


def make_plugin(name: str, found: object, options: Mapping[str, Any] | None = None) -> object:
    """A plugin from what `find_plugin` has found."""
    if isinstance(found, type):
        found = build(found, options or {}, f"plugin {name}")
    elif options:
        raise SetupError(f"plugin {name}: unknown option {next(iter(options))!r}. Only a class has options.")
    if not is_plugin(found):
        why = next(lost_hooks(found), "it has no @on hook and no @tool, so it would do nothing")
        raise SetupError(f"plugin {name}: {why}")
    return found


def find_plugin(name: str, cwd: Path, manager: PluginManager) -> object:
    """The class, module or object that a name refers to."""
    if name.endswith(".py"):
        return _only_plugin(load_module(name, cwd))
    if ":" in name:
        where, _, member = name.rpartition(":")
        module = load_module(where, cwd)
        return attribute(module, member) if member else module
    with importing(f"plugin {name}"):
        found = manager.load_installed(name)
    if found is None:
        hint = f" For the file, write ./{name}.py." if (cwd / f"{name}.py").is_file() else ""
        raise SetupError(unknown("plugin", name, installed_plugins()) + hint)
    return found


def installed_plugins() -> set[str]:
    """Their names. pluggy cannot list entry points without importing them."""
    return entry_points(group=ENTRY_POINTS).names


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
