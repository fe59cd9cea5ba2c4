"""Emitting events, and finding the hook that an api call comes from."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from treadle._errors import HookError
from treadle._events.declare import HookFailure
from treadle._hooks.chain import Link, among, without
from treadle._hooks.chains import Chains
from treadle._hooks.frame import ENDED, Emission, Frame
from treadle._hooks.watchdog import Watchdog

MAX_DEPTH = 16
# Calling these by a plain name is quicker than through a frame or its class.
_descend = Frame.__call__
_root = Frame.idle
Core = Callable[[Any], Awaitable[Any]]


class Dispatcher:
    """Owns a session's chains, its watchdog, and the knowledge of which event a task is in."""

    def __init__(
        self, chains: Chains, observe: Callable[..., None], tell: Callable[[str, str], None]
    ) -> None:
        self.observe = observe
        self.tell = tell
        self._chains = chains
        self._loop = asyncio.get_running_loop()
        self.watchdog = Watchdog(self._loop, observe)
        self._open: ContextVar[Frame | None] = ContextVar("treadle_open_event", default=None)

    async def emit(
        self,
        e: Any,
        core: Core | None = None,
        origin: str = "engine",
        only: Collection[str] | None = None,
        failures: list[HookFailure] | None = None,
    ) -> Any:
        """Run the chain of `e` around `core`, with the hooks of `only` these plugins if any are named."""
        emission = Emission()
        emission.core = core
        emission.origin = origin
        emission.dispatcher = self
        emission.loop = self._loop
        emission.depth = 1
        emission.failures = failures
        emission.spec, top = self._chains[type(e)]
        if only is not None:
            top = among(top, only)
        caller = None
        if (outer := self._open.get()) is not None and outer.spent < ENDED:
            emission.depth += outer.emission.depth
            if emission.depth > MAX_DEPTH:
                raise HookError(
                    f"{emission.spec.name} is nested in more than {MAX_DEPTH} events: do hooks loop?"
                )
            if (caller := self._caller(origin)) is not None:
                top = without(top, caller.link)
                caller.waits += 1
        root = _root(emission, top, e)
        token = self._open.set(root)
        self.watchdog.roots.add(root)
        try:
            return await _descend(root, e)
        finally:
            root.spent = ENDED
            self.watchdog.roots.discard(root)
            self._open.reset(token)
            if caller is not None:
                caller.waits -= 1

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
            caller.waits += 1
        try:
            yield
        finally:
            if caller is not None:
                caller.waits -= 1

    async def run_apart(self, frame: Frame, link: Link | None, e: Any) -> Any:
        """Run what is beneath `frame` under a root of its own: the core, if there is no `link`.

        The watchdog then sees each of several calls of one `next`, and api calls from the core skip no hook.
        """
        emission = frame.emission
        root = _root(emission, frame.link, e)
        token = self._open.set(root)
        frame.waits += 1
        try:
            if link is not None:
                self.watchdog.roots.add(root)
                return await root(e)
            assert emission.core is not None
            result = await emission.core(e)
        finally:
            frame.waits -= 1
            root.spent = ENDED
            self.watchdog.roots.discard(root)
            self._open.reset(token)
        if emission.spec.is_notice:
            return None
        if not isinstance(result, emission.spec.result):
            raise TypeError(
                f"the core of {emission.spec.name} returned {result!r}, not a {emission.spec.result.__name__}"
            )
        return result

    def _caller(self, plugin: str) -> Frame | None:
        """The innermost open hook of `plugin`, or of any for the program that runs the engine."""
        frame, found = self._open.get(), None
        while frame is not None and (frame := frame.inner) is not None:
            if plugin in (frame.link.plugin, "engine"):
                found = frame
        return found
