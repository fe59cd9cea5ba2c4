"""An engine's pluggy manager. It holds the plugins and their hooks, and `chains.py` folds what it holds.

pluggy is told of each event as a function whose arguments are the event's fields, and of each hook as a
function whose arguments are the fields that its matchers read. It then refuses a hook on an unknown event
or field, and orders the rest. It calls no hook, because it cannot await.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType, SimpleNamespace
from typing import Any

import pluggy

from treadle._errors import SetupError, unknown
from treadle._events.declare import EventSpec, spec_of
from treadle._events.events import ENGINE_EVENTS
from treadle._hooks.hook import HookInfo
from treadle._hooks.marks import HOOKS, marks
from treadle._hooks.matching import never_matches
from treadle._hooks.plugin import functions, lost_hooks

ENTRY_POINTS = "treadle.plugins"
_hookspec = pluggy.HookspecMarker("treadle")
_hookimpl = pluggy.HookimplMarker("treadle")

_EVERY_PLUGIN = "plugins"
"""Each plugin implements this, so that pluggy's order for it is the order of the plugins."""
_UNDECLARED = "undeclared events"
"""Each hook with a name or a glob implements this, because a plugin may emit a class that it never listed."""


@dataclass(eq=False)
class _Registration:
    """What pluggy registers for a plugin or a hook. It gets one attribute for each thing it implements."""

    name: str
    subject: Any
    tryfirst: bool
    trylast: bool

    def implement(self, specname: str, arguments: Iterable[str] = ()) -> None:
        mark = _hookimpl(specname=specname, tryfirst=self.tryfirst, trylast=self.trylast)
        setattr(self, f"implements {specname}", mark(_function_of(arguments)))


class PluginManager(pluggy.PluginManager):
    """Owns one engine's events, plugins and hooks, their order, and the names that are blocked."""

    def __init__(self, blocked: Iterable[str] = ()) -> None:
        super().__init__("treadle")
        self.specs: dict[str, EventSpec] = {}
        self._add_spec(_EVERY_PLUGIN)
        self._add_spec(_UNDECLARED)
        for name in blocked:
            self.set_blocked(name)

    def load_installed(self, name: str) -> object | None:
        """What the entry point of this name refers to, which is usually a class that awaits its options."""
        return self.unregister(name=name) if self.load_setuptools_entrypoints(ENTRY_POINTS, name) else None

    def add_plugins(self, plugins: Sequence[tuple[str, object]]) -> dict[str, object]:
        """Register these, which are named and outermost first. Returns those not blocked, as they nest."""
        registrations = [_Registration(name, plugin, *_place(name, plugin)) for name, plugin in plugins]
        for registration in _as_pluggy_needs(registrations):
            if self.has_plugin(registration.name) or registration.name == "engine":
                raise SetupError(
                    f"two plugins are named {registration.name!r}: give one a `name` attribute of its own"
                )
            registration.implement(_EVERY_PLUGIN)
            self.register(registration, registration.name)
        return self.plugins()

    def add_hooks(self, tools: Collection[str]) -> None:
        """Declare the events, and then check and register the hooks of every plugin."""
        plugins = self.plugins()
        hooks = [hook for name, plugin in plugins.items() for hook in _hooks_of(name, plugin)]
        self._declare_events(plugins, hooks)
        registrations = [self._registration(number, hook, plugins) for number, hook in enumerate(hooks)]
        try:
            for registration in _as_pluggy_needs(registrations):
                self.register(registration, registration.name)
            self.check_pending()
        except pluggy.PluginValidationError as error:
            assert isinstance(error.plugin, _Registration)
            raise SetupError(f"{error.plugin.subject}: {self._why_refused(error.plugin.subject)}") from None
        for spec in self.specs.values():
            for hook in self.hooks_on(spec):
                for problem in never_matches(spec, hook.mark.match, tools):
                    raise SetupError(f"{hook}: {problem}")

    def plugins(self) -> dict[str, object]:
        """By name, outermost first."""
        return {one.name: one.subject for one in self._implementers(_EVERY_PLUGIN)}

    def hooks_on(self, spec: EventSpec) -> list[HookInfo]:
        """The hooks on one event, outermost first."""
        if self.specs.get(spec.name) is spec:
            return [one.subject for one in self._implementers(_specname(spec.name))]
        return [one.subject for one in self._implementers(_UNDECLARED) if one.subject.wants(spec)]

    def _implementers(self, specname: str) -> list[Any]:
        """In the order in which pluggy would call them."""
        return [impl.plugin for impl in reversed(getattr(self.hook, specname).get_hookimpls())]

    def _add_spec(self, specname: str, arguments: Iterable[str] = ()) -> None:
        namespace: Any = SimpleNamespace(**{specname: _hookspec(_function_of(arguments))})
        self.add_hookspecs(namespace)

    def _declare_events(self, plugins: Mapping[str, object], hooks: Iterable[HookInfo]) -> None:
        for cls in ENGINE_EVENTS:
            self._declare("the engine", cls)
        for name, plugin in plugins.items():
            # An attribute of this name may well be the plugin's own list of things that it has seen.
            listed = getattr(plugin, "events", ())
            for cls in listed if isinstance(listed, Sequence) else ():
                if isinstance(cls, type):
                    self._declare(f"plugin {name}", cls)
        for hook in hooks:
            if isinstance(hook.mark.pattern, type):
                self._declare(str(hook), hook.mark.pattern)

    def _declare(self, where: str, cls: type) -> None:
        try:
            spec = spec_of(cls)
        except SetupError as error:
            raise SetupError(f"{where}: {error}") from None
        if spec.name not in self.specs:
            self.specs[spec.name] = spec
            self._add_spec(_specname(spec.name), spec.fields)
        elif self.specs[spec.name] is not spec:
            raise SetupError(f"{where}: the event {spec.name!r} is declared twice")

    def _registration(self, number: int, hook: HookInfo, plugins: Mapping[str, object]) -> _Registration:
        mark = hook.mark
        has_own_place = mark.tryfirst or mark.trylast
        place = (mark.tryfirst, mark.trylast) if has_own_place else _place(hook.plugin, plugins[hook.plugin])
        registration = _Registration(f"{hook} ({number})", hook, *place)
        pattern = mark.pattern if isinstance(mark.pattern, str) else spec_of(mark.pattern).name
        # A pattern that fits no event is passed on as it is written, and pluggy refuses it.
        for name in [spec.name for spec in self.specs.values() if hook.wants(spec)] or [pattern]:
            registration.implement(_specname(name), mark.match)
        if isinstance(mark.pattern, str):
            registration.implement(_UNDECLARED)
        return registration

    def _why_refused(self, hook: HookInfo) -> str:
        """pluggy's own message speaks of hookimpls, and guesses at nothing."""
        pattern, match = hook.mark.pattern, hook.mark.match
        if not (specs := [spec for spec in self.specs.values() if hook.names(spec)]):
            return unknown("event", str(pattern), self.specs)
        fields = {name for spec in specs for name in spec.fields}
        for name in match.keys() - fields:
            return unknown("matcher field", name, fields)
        return f"no event that {pattern!r} names has all of the fields {', '.join(match)}."


def _hooks_of(name: str, plugin: object) -> list[HookInfo]:
    hooks = [
        HookInfo(plugin=name, name=attribute, fn=fn, mark=mark)
        for attribute, fn in functions(plugin, HOOKS)
        for mark in marks(fn)
    ]
    for problem in lost_hooks(plugin):
        raise SetupError(f"plugin {name}: {problem}")
    for hook in hooks:
        for problem in hook.problems():
            raise SetupError(f"{hook}: {problem}")
    return hooks


def _place(name: str, plugin: object) -> tuple[bool, bool]:
    """The plugin's own `tryfirst` and `trylast`."""
    tryfirst, trylast = (getattr(plugin, flag, False) is True for flag in ("tryfirst", "trylast"))
    if tryfirst and trylast:
        raise SetupError(f"plugin {name}: it cannot be both tryfirst and trylast")
    return tryfirst, trylast


def _as_pluggy_needs(outermost_first: Sequence[_Registration]) -> list[_Registration]:
    """pluggy puts each newcomer outside its equals, but one that is `trylast` inside them."""
    return [
        *(one for one in reversed(outermost_first) if not one.trylast),
        *(one for one in outermost_first if one.trylast),
    ]


def _specname(event: str) -> str:
    """pluggy keeps hooks as attributes, and an event may have any name."""
    return f"event {event}"


def _function_of(arguments: Iterable[str]) -> Callable[..., None]:
    """A function that has these arguments and does nothing. pluggy reads their names from its code."""
    names = tuple(arguments)
    code = (lambda: None).__code__.replace(co_argcount=len(names), co_nlocals=len(names), co_varnames=names)
    return FunctionType(code, {})
