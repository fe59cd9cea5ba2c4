"""Checks hooks, has pluggy register and order them, and folds each event's hooks into a chain."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from types import SimpleNamespace
from typing import Any

import pluggy

from treadle._annotations import signature
from treadle._errors import SetupError, unknown
from treadle._events.declare import EventSpec, spec_of
from treadle._events.events import ENGINE_EVENTS
from treadle._hooks.chain import HookFunction, Link
from treadle._hooks.matching import matcher, never_matches
from treadle._hooks.on import Mark, marks
from treadle._hooks.plugin import functions

_hookspec = pluggy.HookspecMarker("treadle")
_hookimpl = pluggy.HookimplMarker("treadle")


@dataclass(frozen=True)
class HookInfo:
    plugin: str
    name: str
    fn: HookFunction
    mark: Mark

    def wants(self, spec: EventSpec) -> bool:
        pattern = self.mark.pattern
        return fnmatchcase(spec.name, pattern) if isinstance(pattern, str) else spec_of(pattern) is spec


class Registry:
    def __init__(
        self, plugins: Mapping[str, object], apis: Mapping[str, object], tools: Collection[str]
    ) -> None:
        """`plugins` is by name, outermost first. `apis` is read only when a chain is folded."""
        self.specs = {spec.name: spec for spec in map(spec_of, ENGINE_EVENTS)}
        self._apis = apis
        self._hooks = [
            HookInfo(plugin_name, name, fn, mark)
            for plugin_name, plugin in plugins.items()
            for name, fn in functions(plugin, "__treadle_hooks__")
            for mark in marks(fn)
        ]
        for name, plugin in plugins.items():
            # An attribute of this name may well be the plugin's own list of things that it has seen.
            declared = getattr(plugin, "events", ())
            for cls in declared if isinstance(declared, Sequence) else ():
                if isinstance(cls, type):
                    self._declare(f"plugin {name}", cls)
        for hook in self._hooks:
            if isinstance(hook.mark.pattern, type):
                self._declare(f"plugin {hook.plugin}, hook {hook.name}", hook.mark.pattern)
        for hook in self._hooks:
            if problem := next(self._problems(hook, tools), None):
                raise SetupError(f"plugin {hook.plugin}, hook {hook.name}: {problem}")

    def hooks(self, spec: EventSpec) -> list[HookInfo]:
        """The hooks on one event, outermost first."""
        manager = pluggy.PluginManager("treadle")
        manager.add_hookspecs(SimpleNamespace(event=_hookspec(lambda: None)))  # type: ignore[arg-type]
        for place, hook in enumerate(self._hooks):
            if hook.wants(spec) and set(hook.mark.match) <= set(spec.fields):
                manager.register(SimpleNamespace(event=_hookimpl(_returning(hook))), f"{hook.plugin}:{place}")
        return list(reversed(manager.hook.event()))  # pluggy calls the last one first

    def chain(self, spec: EventSpec) -> Link:
        """A link that is no hook, with the event's hooks below it."""
        link = None
        for hook in reversed(self.hooks(spec)):
            mark, api = hook.mark, self._apis[hook.plugin]
            link = Link(
                plugin=hook.plugin,
                name=hook.name,
                fn=hook.fn,
                api=api,
                catch=mark.catch,
                budget=mark.budget,
                matches=matcher(mark.match),
                below=link,
            )
        return Link(below=link)

    def _declare(self, where: str, cls: type) -> None:
        try:
            spec = spec_of(cls)
        except SetupError as error:
            raise SetupError(f"{where}: {error}") from None
        if self.specs.setdefault(spec.name, spec) is not spec:
            raise SetupError(f"{where}: the event {spec.name!r} is declared twice")

    def _problems(self, hook: HookInfo, tools: Collection[str]) -> Iterator[str]:
        mark = hook.mark
        for what, fn in (("the hook", hook.fn), ("its catch handler", mark.catch)):
            if fn is not None and not inspect.iscoroutinefunction(fn):
                yield f"{what} is not async. Make it async: write `async def`."
            if fn is not None and not _takes_three(fn):
                yield f"{what} must take (api, e, next), not {signature(fn)}."
        if not isinstance(mark.budget, int | float) or not 0 < mark.budget < float("inf"):
            yield f"budget must be a positive, finite number of seconds, not {mark.budget!r}."
        specs = [spec for spec in self.specs.values() if hook.wants(spec)]
        if not specs:
            yield unknown("event", str(mark.pattern), self.specs)
        fields = {name: kind for spec in specs for name, kind in spec.fields.items()}
        for name in mark.match.keys() - fields:
            yield unknown("matcher field", name, fields)
        for name, wanted in mark.match.items():
            yield from never_matches(name, fields[name], wanted, tools)
        if not any(set(mark.match) <= set(spec.fields) for spec in specs):
            yield f"no event that {mark.pattern!r} names has all of the fields {', '.join(mark.match)}."


class Chains(dict[type, tuple[EventSpec, Link]]):
    """By event class. Each is folded when it is first needed, since any class can be emitted."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def __missing__(self, cls: type) -> tuple[EventSpec, Link]:
        return self.setdefault(cls, (spec_of(cls), self._registry.chain(spec_of(cls))))


def _returning(hook: HookInfo) -> Callable[[], HookInfo]:
    return lambda: hook


def _takes_three(fn: Callable[..., Any]) -> bool:
    try:
        signature(fn).bind(None, None, None)
    except TypeError:
        return False
    return True
