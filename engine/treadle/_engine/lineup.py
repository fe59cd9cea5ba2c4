"""Which plugins an engine has: those that it is given, and those that they need."""

import inspect
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from treadle._engine.loading import find_plugin, installed_plugins, make_plugin
from treadle._errors import SetupError, unknown
from treadle._hooks.manager import PluginManager
from treadle._hooks.marks import HOOKS
from treadle._hooks.plugin import is_marked, plugin_name


@dataclass(frozen=True)
class Need:
    """A plugin that another lists in its `plugin_needs`. If it is absent, it is loaded with its defaults."""

    plugin: str
    """An entry point's name, which any plugin that provides it satisfies, or `module:Class`."""
    _: KW_ONLY
    outermost: bool = False
    """If it has to be loaded, it goes before the listed plugins, and not after them."""
    optional: bool = False
    """A person may block it."""


def features_of(name: str, plugin: object) -> set[str]:
    """Its name, and what it lists in `plugin_provides`."""
    return {name, *_declared(name, plugin, "plugin_provides", (str,))}


class Lineup:
    """Owns the list of plugins while an engine gathers it."""

    def __init__(self, manager: PluginManager, cwd: Path) -> None:
        self._manager = manager
        self._cwd = cwd
        self._added_outside: list[tuple[str, object]] = []
        self._listed: list[tuple[str, object]] = []
        self._mentioned: set[str] = set()

    def gather(self, plugins: Iterable[object], blocked: Collection[str]) -> list[tuple[str, object]]:
        """Each plugin with its name, outermost first. The manager leaves out those that are blocked."""
        for given in plugins:
            self._add(given)
        examined: set[int] = set()
        while waiting := [pair for pair in self._unblocked() if id(pair[1]) not in examined]:
            name, plugin = waiting[0]
            examined.add(id(plugin))
            for need in _declared(name, plugin, "plugin_needs", (str, Need)):
                self._meet(name, Need(need) if isinstance(need, str) else need)
        for name in blocked:
            if name not in self._mentioned and name not in installed_plugins():
                known = self._mentioned | installed_plugins()
                raise SetupError(f"cannot block the {unknown('plugin', name, known)}")
        return [*self._added_outside, *self._listed]

    def _add(self, given: object) -> None:
        if isinstance(given, type):
            raise SetupError(f"{given.__name__} is a class. A plugin is an object: pass {given.__name__}()")
        is_hook = inspect.isroutine(given) or is_marked(given, HOOKS)
        if is_hook or isinstance(given, list | tuple | set | dict | None):
            raise SetupError(f"{given!r:.80} is not a plugin: pass an object or a module that has hooks")
        if isinstance(given, str | Path):
            self._mentioned.add(name := str(given))
            if self._manager.is_blocked(name):
                return
            given = make_plugin(name, find_plugin(name, self._cwd, self._manager))
        self._mentioned.add(plugin_name(given))
        self._listed.append((plugin_name(given), given))

    def _unblocked(self) -> Iterator[tuple[str, object]]:
        return (
            pair for pair in (*self._added_outside, *self._listed) if not self._manager.is_blocked(pair[0])
        )

    def _meet(self, asker: str, need: Need) -> None:
        if need.plugin.partition(":")[0].endswith(".py"):
            # Each load of a file makes new classes, so it could never be told that one is there already.
            raise SetupError(f"plugin {asker} needs {need.plugin}: name an installed plugin, and not a file")
        if any(need.plugin in features_of(*pair) for pair in self._unblocked()):
            return
        if self._is_blocked(asker, need, need.plugin):
            return
        try:
            found = find_plugin(need.plugin, self._cwd, self._manager)
            if self._has(found):
                return
            plugin = make_plugin(need.plugin, found)
        except SetupError as error:
            raise SetupError(f"plugin {asker} needs {need.plugin}: {error}") from error
        name = plugin_name(plugin)
        if self._is_blocked(asker, need, name):
            return
        if name in dict(self._unblocked()):
            # A plugin of the user's own has the name, and must not stand in for a class that was asked for.
            name = f"treadle-{name}"
        (self._added_outside if need.outermost else self._listed).append((name, plugin))

    def _has(self, found: object) -> bool:
        return any(
            isinstance(plugin, found) if isinstance(found, type) else plugin is found
            for _, plugin in self._unblocked()
        )

    def _is_blocked(self, asker: str, need: Need, name: str) -> bool:
        self._mentioned.add(name)
        if self._manager.is_blocked(name) and not need.optional:
            raise SetupError(f"plugin {asker} needs {name}, which is blocked")
        return self._manager.is_blocked(name)


def _declared(name: str, plugin: object, attribute: str, kinds: tuple[type, ...]) -> Sequence[Any]:
    listed = getattr(plugin, attribute, ())
    if not isinstance(listed, list | tuple) or not all(isinstance(one, kinds) for one in listed):
        raise SetupError(
            f'plugin {name}: {attribute} is a tuple of names, as in ("gate",), not {listed!r:.80}'
        )
    return listed
