"""Emitting events, and finding the hook that an api call comes from."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from typing import Any

from treadle._errors import HookError
from treadle._hooks.chain import Link, Next, Run
from treadle._hooks.registry import Registry
from treadle._hooks.watchdog import Watchdog

MAX_DEPTH = 16
Core = Callable[[Any], Awaitable[Any]]


class Dispatcher:
    def __init__(self, registry: Registry, observe: Callable[..., None]) -> None:
        self.observe = observe
        self._registry = registry
        self._loop = asyncio.get_running_loop()
        self.watchdog = Watchdog(self._loop, observe)
        self._open: ContextVar[Next[Any, Any] | None] = ContextVar("treadle_open_event", default=None)

    async def emit(self, e: Any, core: Core | None = None, origin: str = "engine") -> Any:
        """Run the chain of `e` around `core`."""
        run = Run()
        run.core, run.origin, run.dispatcher, run.loop, run.depth = core, origin, self, self._loop, 1
        run.spec, link = self._registry.chains.get(type(e)) or self._registry.chain(type(e))
        caller = None
        if (outer := self._open.get()) is not None and outer._spent < inf:
            run.depth += outer._run.depth
            if run.depth > MAX_DEPTH:
                raise HookError(f"{run.spec.name} is nested in more than {MAX_DEPTH} events: do hooks loop?")
            if (caller := self._caller(origin)) is not None:
                link = self._registry.without(link, caller._link)
                caller._away += 1
        root = _root(run, link, e)
        token = self._open.set(root)
        self.watchdog.roots.add(root)
        try:
            return await root(e)
        finally:
            root._spent = inf
            self.watchdog.roots.discard(root)
            self._open.reset(token)
            if caller is not None:
                caller._away -= 1

    @contextmanager
    def waiting(self, plugin: str) -> Iterator[None]:
        """The hook that made this api call, if one did, spends no budget meanwhile."""
        caller = self._caller(plugin)
        if caller is not None:
            caller._away += 1
        try:
            yield
        finally:
            if caller is not None:
                caller._away -= 1

    async def run_core(self, run: Run, e: Any) -> Any:
        assert run.core is not None
        root = _root(run, None, e)  # it has no hooks, so calls from the core skip none
        token = self._open.set(root)
        try:
            result = await run.core(e)
        finally:
            root._spent = inf
            self._open.reset(token)
        if run.spec.default is None:
            return None
        if not isinstance(result, run.spec.result):
            raise TypeError(
                f"the core of {run.spec.name} returned {result!r}, not a {run.spec.result.__name__}"
            )
        return result

    async def branch(self, run: Run, link: Link, e: Any) -> Any:
        """Run the chain from `link` on, beside another such run."""
        root = _root(run, link, e)
        token = self._open.set(root)
        self.watchdog.roots.add(root)
        try:
            return await root(e)
        finally:
            self.watchdog.roots.discard(root)
            self._open.reset(token)

    def _caller(self, plugin: str) -> Next[Any, Any] | None:
        """The innermost open hook of `plugin`, else the innermost of all."""
        call, own, innermost = self._open.get(), None, None
        while call is not None and (call := call._inner) is not None:
            innermost = call
            if call._link.plugin == plugin:
                own = call
        return own or innermost


def _root(run: Run, link: Link | None, e: Any) -> Next[Any, Any]:
    """The `next` above the first hook."""
    root: Next[Any, Any] = Next()
    root._run, root._below, root._event = run, link, e
    root._inner = root._task = None
    root._away = root._spent = 0
    root.called = False
    return root
