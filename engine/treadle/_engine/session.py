"""One running session, and the order in which it winds down."""

import asyncio
import secrets
import traceback
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import anyio

from treadle._agents.context import SessionContext
from treadle._agents.registry import AgentRegistry
from treadle._engine.queues import Queues
from treadle._engine.store import Database
from treadle._engine.subscriptions import Subscriptions
from treadle._engine.timers import Timers
from treadle._errors import describe
from treadle._tasks import Scopes, is_crash

GRACE = 20.0
"""How long clean-up code may take at the end, before it is cancelled."""


class Session:
    """Owns the agents, timers, tasks and processes of one engine, and the reason why they ended."""

    def __init__(
        self,
        context: SessionContext,
        run_dir: Path,
        database: Database,
        features: Mapping[str, Collection[str]],
    ) -> None:
        self.id = f"s{secrets.token_hex(5)}"
        self.context = context
        self.run_dir = run_dir
        self.plugins = tuple(features)
        self.features = features
        """What each plugin provides, outermost first."""
        self.database = database
        self.agents = AgentRegistry(context)
        self.timers = Timers(context)
        self.processes = Scopes()
        self.servers: set[AsyncExitStack] = set()
        self.queues = Queues(context.clock)
        self.subscriptions = Subscriptions(context.log, self.tell)
        self.checked: set[str] = set()
        self.reason: str | None = None
        self.ending = asyncio.Event()
        self._work = Scopes()

    def tell(self, plugin: str, text: str) -> None:
        self.context.tell(plugin, text)

    def start_task(self, plugin: str, fn: Callable[..., Awaitable[object]], args: tuple[Any, ...]) -> None:
        async def run() -> None:
            try:
                with self._work.enter():
                    if self.reason is None:
                        await fn(*args)
            except BaseException as error:
                if not is_crash(error):
                    raise
                trace = traceback.format_exc()
                self.context.log.engine("plugin.error", source=plugin, error=describe(error), traceback=trace)
                self.end(f"error: a task of the plugin {plugin} crashed: {describe(error)}")

        self.context.tasks.start(run())

    def end(self, reason: str) -> None:
        """Ask everything to stop. The first reason stands."""
        if self.reason is None:
            self.reason = reason
            self.timers.stop()
            self._work.cancel()
            self.agents.end()
            self.ending.set()

    async def idle(self) -> None:
        async with anyio.create_task_group() as group:

            async def first(wait: Callable[[], Awaitable[object]]) -> None:
                await wait()
                group.cancel_scope.cancel()

            group.start_soon(first, self.context.busy.wait)
            group.start_soon(first, self.ending.wait)

    async def end_processes(self) -> None:
        await self.processes.end()
        while self.servers:
            await self.servers.pop().aclose()

    async def drain(self) -> None:
        await self.timers.tasks.join(GRACE)
        await self.context.tasks.join(GRACE)
        await self.context.shared.close(GRACE)
        await self.subscriptions.catch_up()
