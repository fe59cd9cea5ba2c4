"""Folding the hooks that the manager has ordered into one chain for each event."""

import sys
from collections.abc import Callable, Mapping

from treadle._events.declare import EventSpec, spec_of
from treadle._hooks.chain import Link
from treadle._hooks.hook import HookInfo
from treadle._hooks.manager import PluginManager
from treadle._hooks.matching import matcher

_NO_BUDGET = sys.float_info.max
"""It is finite, because a hook that has ended must count as over any budget."""


class Chains(dict[type, tuple[EventSpec, Link]]):
    """Owns the chains, by event class. Each is folded when first needed, since any class can be emitted."""

    def __init__(
        self, manager: PluginManager, apis: Mapping[str, object], tell: Callable[[str, str], None]
    ) -> None:
        self._manager = manager
        self._apis = apis
        self._tell = tell

    def __missing__(self, cls: type) -> tuple[EventSpec, Link]:
        spec, below = spec_of(cls), None
        for hook in reversed(self._manager.hooks_on(spec)):
            below = self._link(spec, hook, below)
        return self.setdefault(cls, (spec, Link(below=below)))

    def _link(self, spec: EventSpec, hook: HookInfo, below: Link | None) -> Link:
        return Link(
            plugin=hook.plugin,
            name=hook.name,
            fn=hook.fn,
            api=self._apis[hook.plugin],
            catch=hook.mark.catch,
            budget=hook.mark.budget or _NO_BUDGET,
            matches=matcher(spec, hook.mark.match, lambda text: self._tell(hook.plugin, f"{hook}: {text}")),
            below=below,
        )
