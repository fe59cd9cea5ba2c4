"""One hook of one plugin, and what makes it unfit to run."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from math import inf
from typing import Any

from treadle._annotations import signature
from treadle._events.declare import EventSpec, spec_of
from treadle._hooks.chain import HookFunction
from treadle._hooks.marks import Mark


@dataclass(frozen=True, kw_only=True)
class HookInfo:
    plugin: str
    name: str
    fn: HookFunction
    mark: Mark

    def __str__(self) -> str:
        return f"plugin {self.plugin}, hook {self.name}"

    def names(self, spec: EventSpec) -> bool:
        """Whether its pattern names this event."""
        pattern = self.mark.pattern
        return fnmatchcase(spec.name, pattern) if isinstance(pattern, str) else spec_of(pattern) is spec

    def wants(self, spec: EventSpec) -> bool:
        """A glob passes over the events that lack a field of its matchers."""
        return self.names(spec) and self.mark.match.keys() <= spec.fields.keys()

    def problems(self) -> Iterator[str]:
        """What is wrong with it, whatever its event."""
        mark = self.mark
        for what, fn in (("the hook", self.fn), ("its catch handler", mark.catch)):
            if fn is not None and not _is_async(fn):
                yield f"{what} is not async. Make it async: write `async def`."
            if fn is not None and not _takes_three(fn):
                yield f"{what} must take (api, e, next), not {signature(fn)}."
        is_time = isinstance(mark.budget, int | float) and 0 < mark.budget < inf
        if not is_time and mark.budget is not None:
            yield f"budget must be a positive, finite number of seconds, or None, not {mark.budget!r}."
        if mark.tryfirst and mark.trylast:
            yield "it cannot be both tryfirst and trylast."


def _is_async(fn: Any) -> bool:
    if isinstance(fn, partial):
        return _is_async(fn.func)
    return inspect.iscoroutinefunction(fn) or (
        callable(fn) and inspect.iscoroutinefunction(type(fn).__call__)
    )


def _takes_three(fn: Callable[..., Any]) -> bool:
    try:
        signature(fn).bind(None, None, None)
    except TypeError:
        return False
    return True
