"""Emitting events, and finding the hook that an api call comes from."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from typing import Any

from treadle._errors import HookError
from treadle._hooks.chain import HookFailure, Link, Next, Run
from treadle._hooks.registry import Chains, Registry, among, without
from treadle._hooks.watchdog import Watchdog

MAX_DEPTH = 16
_descend = Next.__call__  # quicker than calling the object
Core = Callable[[Any], Awaitable[Any]]


class Dispatcher:
    def __init__(self, registry: Registry, observe: Callable[..., None]) -> None:
        self.observe = observe
        self._chains = Chains(registry)
        self._loop = asyncio.get_running_loop()
        self.watchdog = Watchdog(self._loop, observe)
        self._open: ContextVar[Next[Any, Any] | None] = ContextVar("treadle_open_event", default=None)

    async def emit(
        self,
        e: Any,
        core: Core | None = None,
        origin: str = "engine",
        only: Collection[str] | None = None,
        failures: list[HookFailure] | None = None,
    ) -> Any:
        """Run the chain of `e` around `core`, with the hooks of `only` these plugins if any are named."""
        run = Run()
        run.core, run.origin, run.dispatcher, run.loop, run.depth = core, origin, self, self._loop, 1
        run.failures = failures
        run.spec, top = self._chains[type(e)]
        if only is not None:
            top = among(top, only)
        caller = None
        if (outer := self._open.get()) is not None and outer._spent < inf:
            run.depth += outer._run.depth
            if run.depth > MAX_DEPTH:
                raise HookError(f"{run.spec.name} is nested in more than {MAX_DEPTH} events: do hooks loop?")
            if (caller := self._caller(origin)) is not None:
                top = without(top, caller._link)
                caller._away += 1
        root = _root(run, top, e)
        token = self._open.set(root)
        self.watchdog.roots.add(root)
        try:
            return await _descend(root, e)
        finally:
            root._spent = inf
            self.watchdog.roots.discard(root)
            self._open.reset(token)
            if caller is not None:
                caller._away -= 1

    def listeners(self, cls: type) -> list[str]:
        link, plugins = self._chains[cls][1].below, []
        while link is not None:
            plugins.append(link.plugin)
            link = link.below
        return list(dict.fromkeys(plugins))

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

    async def aside(self, call: Next[Any, Any], link: Link | None, e: Any) -> Any:
        """Run what is beneath `call` under a root of its own: the core, if there is no `link`.

        The watchdog then sees each of several calls of one `next`, and api calls from the core skip no hook.
        """
        run = call._run
        root = _root(run, call._link, e)
        token = self._open.set(root)
        call._away += 1
        try:
            if link is not None:
                self.watchdog.roots.add(root)
                return await root(e)
            assert run.core is not None
            result = await run.core(e)
        finally:
            call._away -= 1
            root._spent = inf
            self.watchdog.roots.discard(root)
            self._open.reset(token)
        if run.spec.default is None:
            return None
        if not isinstance(result, run.spec.result):
            raise TypeError(
                f"the core of {run.spec.name} returned {result!r}, not a {run.spec.result.__name__}"
            )
        return result

    def _caller(self, plugin: str) -> Next[Any, Any] | None:
        """The innermost open hook of `plugin`, or of any for the program that runs the engine."""
        call, found = self._open.get(), None
        while call is not None and (call := call._inner) is not None:
            if plugin in (call._link.plugin, "engine"):
                found = call
        return found


def _root(run: Run, top: Link, e: Any) -> Next[Any, Any]:
    """A `next` that belongs to no hook, and runs those below `top`."""
    root: Next[Any, Any] = Next()
    root._run, root._link, root._event = run, top, e
    root._inner = root._task = None
    root._away = root._spent = root.called = False
    return root
