"""The API that a plugin is handed. Each plugin has its own, which signs what it does with its name."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Generic, TypeVar, TypeVarTuple, overload

from treadle import __version__
from treadle._engine.agent_api import AgentApi
from treadle._engine.session import Session
from treadle._engine.store import Store
from treadle._engine.subscriptions import Subscription
from treadle._engine.timers import ClockApi
from treadle._errors import ProcessError
from treadle._events.declare import Event, HookFailure
from treadle._events.events import ProcessRun
from treadle._events.results import Completed, Sent
from treadle._events.usage import Usage
from treadle._process import runner
from treadle._process.namespace import Namespace
from treadle._tools.offered import Tool, add_tool

R = TypeVar("R")
Args = TypeVarTuple("Args")
Argv = Sequence[str | PathLike[str]]


@dataclass(frozen=True)
class Delivery(Generic[R]):
    """An event's result, and the hooks that failed on the way to it."""

    result: R
    failures: Sequence[HookFailure]


class Api:
    def __init__(self, session: Session, plugin: str) -> None:
        self.clock = ClockApi(session.timers, plugin)
        self.env = session.context.env
        self.process = ProcessApi(session, plugin)
        self.session = SessionApi(session, plugin)
        self.agent = AgentApi(session, plugin)
        self.store = Store(session.database, plugin)
        self._session = session
        self._plugin = plugin
        self._hooks = session.context.hooks
        self._log = session.context.log

    @overload
    def emit(
        self, e: Event[R], core: Callable[[Any], Awaitable[R]] | None = None
    ) -> Coroutine[Any, Any, R]: ...
    @overload
    def emit(
        self, e: object, core: Callable[[Any], Awaitable[Any]] | None = None
    ) -> Coroutine[Any, Any, Any]: ...
    def emit(
        self, e: object, core: Callable[[Any], Awaitable[Any]] | None = None
    ) -> Coroutine[Any, Any, Any]:
        """Run the chain of `e` around `core(e)`. With no core, the bottom is the default result."""
        return self._hooks.emit(e, core, self._plugin)

    async def deliver(
        self,
        e: Event[R],
        core: Callable[[Any], Awaitable[R]] | None = None,
        *,
        only: Collection[str] | None = None,
    ) -> Delivery[R]:
        """As `emit`, but tells a hook's failure from its answer. `only` names the plugins that hear it."""
        failures: list[HookFailure] = []
        return Delivery(await self._hooks.emit(e, core, self._plugin, only, failures), failures)

    def listeners(self, cls: type) -> list[str]:
        """The plugins that have a hook on this class of event, outermost first."""
        return self._hooks.listeners(cls)

    def queue(self, name: str, limit: int = 1) -> AbstractAsyncContextManager[None]:
        """Wait for one of `limit` places, first come, first served. The wait costs no budget."""
        return self._session.queues.enter(name, limit, self._hooks.waiting(self._plugin))

    def observe(self, check: str, /, **fields: object) -> None:
        """Write one line to the log. No value makes it raise."""
        self._log.write(self._plugin, check, fields)

    def redact(self, secret: str | re.Pattern[str]) -> None:
        """Mask a value, or what a compiled regex finds, in every later record."""
        self._log.redact(secret)

    def masked(self, text: str) -> str:
        """`text` as the log would have it, for what leaves by another way."""
        return self._log.mask(text)

    def subscribe(self, fn: Callable[[dict[str, Any]], object], *checks: str) -> Subscription:
        """Have `fn` called with each later record, or with those whose names match one of the globs.

        Nobody waits for it. An async function runs in a task of its own, and any other in a thread.
        """
        return self._session.subscriptions.add(self._plugin, fn, checks)

    def offer(self, tool: Tool) -> None:
        """Offer a tool to the agents that start from now on."""
        add_tool(self._session.context.tools, tool, self._plugin)

    def offered(self) -> list[str]:
        """The names of the tools that plugins have offered so far."""
        return list(self._session.context.tools)


class SessionApi:
    def __init__(self, session: Session, plugin: str) -> None:
        self.id = session.id
        self.version = __version__
        self.plugins = session.plugins
        self.cwd = session.context.cwd
        self.run_dir = session.run_dir
        self.state_dir = session.context.state_dir
        self._session = session
        self._plugin = plugin

    def provides(self, feature: str) -> bool:
        """Whether a loaded plugin lists this in its `plugin_provides`, or has it as its name."""
        return bool(self.providers(feature))

    def providers(self, feature: str) -> list[str]:
        """The plugins that provide this, outermost first, as `deliver` takes them in `only`."""
        return [name for name, features in self._session.features.items() if feature in features]

    def usage(self) -> Usage:
        """Of all the session's agents, closed ones too."""
        return self._session.context.usage

    def end(self, reason: str = "ended") -> None:
        """Abort the agents, and stop the timers and tasks."""
        self._session.end(reason)

    def tell(self, text: str) -> None:
        """Say something to the operator, once: on stderr, and in a `note` record."""
        self._session.tell(self._plugin, text)

    def start_task(self, fn: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        """Start long-lived work. The session's end cancels it, and its crash ends the session."""
        self._session.start_task(self._plugin, fn, args)

    async def send(self, agent_id: str, text: str) -> Sent:
        """Steer a running agent, or resume an idle one. Returns once the text is queued."""
        return await self._session.agents.send(agent_id, text, self._plugin)


class ProcessApi:
    def __init__(self, session: Session, plugin: str) -> None:
        self._session = session
        self._context = session.context
        self._plugin = plugin

    async def run(
        self,
        argv: Argv,
        *,
        cwd: str | Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes | None = None,
        timeout: float | None = 600,
        slot: str | Path | None = None,
        lossless: bool = False,
    ) -> Completed:
        """Run a command, with no shell. With a `slot` it starts there, in the sandbox that hooks choose."""
        home = self._context.cwd
        e = ProcessRun(
            argv=argv,  # type: ignore[arg-type]
            cwd=home / (cwd or slot or ""),
            env=env or {},
            stdin=stdin,
            timeout=timeout,
            slot=home / slot if slot else None,
            lossless=lossless,
        )
        completed: Completed = await self._context.hooks.emit(e, self._run, self._plugin)
        return completed

    async def _run(self, e: ProcessRun) -> Completed:
        with self._session.processes.enter():
            network = self._context.networks.private(e.sandbox, slot=e.slot)
            if network is None:
                return await self._run_in(None, e)
            try:
                done = await self._run_in(await network.namespace(), e)
            finally:
                await network.close()
            refusals = network.take_refusals()
            return replace(done, stderr=f"{done.stderr}\n{refusals}\n") if refusals else done
        raise ProcessError(f"the session ended while {e.argv[0]} ran")

    def _run_in(self, namespace: Namespace | None, e: ProcessRun) -> Awaitable[Completed]:
        return runner.run(
            e.argv,
            cwd=Path(e.cwd),
            env=self._context.env.all() | dict(e.env),
            stdin=e.stdin,
            timeout=e.timeout,
            sandbox=e.sandbox and e.sandbox.allowing(pass_env=e.env),
            lossless=e.lossless,
            namespace=namespace,
        )

    @asynccontextmanager
    async def start(
        self,
        argv: Argv,
        *,
        cwd: str | Path | None = None,
        env: Mapping[str, str] | None = None,
        light: bool = False,
    ) -> AsyncIterator[runner.Child]:
        """Keep a server of the plugin's own running, unsandboxed, and end its whole tree on exit.

        A `light` one starts several times as fast. As with `run`, only its process group is ended.
        """
        environ = self._context.env.all() | dict(env or {})
        server = runner.start(
            [fspath(word) for word in argv], cwd=self._context.cwd / (cwd or ""), env=environ, light=light
        )
        async with AsyncExitStack() as held:
            # The session's end closes it if the plugin never leaves the block.
            self._session.servers.add(held)
            held.callback(self._session.servers.discard, held)
            yield await held.enter_async_context(server)
