"""The engine: one session, from `session.start` to `session.end`."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Self

import anyio

from treadle import __version__
from treadle._agents.context import SessionContext
from treadle._agents.types import types_of
from treadle._clock import Clock, SystemClock
from treadle._engine.api import Api
from treadle._engine.backends import Backends
from treadle._engine.lineup import Lineup, features_of
from treadle._engine.session import GRACE, Session
from treadle._engine.store import Database
from treadle._env import Env
from treadle._errors import SetupError, TreadleError, describe, unknown
from treadle._events.events import Model, SessionEnd, SessionStart
from treadle._hooks.chains import Chains
from treadle._hooks.dispatcher import Dispatcher
from treadle._hooks.manager import PluginManager
from treadle._log import FORMAT, Log, Record
from treadle._network.private import Networks
from treadle._temp import TempFolder, remove_abandoned
from treadle._tools.offered import Tool, add_tool, tools_of
from treadle._tools.workbench import NAMES
from treadle.backends.protocol import Backend
from treadle.backends.scripted.script import resolve_model


class Engine:
    """Runs plugins, outermost first. Use it with `async with`.

    `env` is laid over the process's environment, where None unsets. `backends` are more to choose from at a
    spawn. `on_record` sees each line of the log. An agent that is idle for `idle_timeout` seconds gives up
    its CLI's process, and gets a new one when it is resumed. Without `announce` the log does not mark the
    session's start and end, which suits a short command that writes to the log of a longer run.
    The plugins that `blocked` names are left out, whoever asks for them.
    """

    def __init__(
        self,
        plugins: Iterable[object] = (),
        *,
        run_dir: str | Path,
        state_dir: str | Path | None = None,
        cwd: str | Path | None = None,
        backend: str | Backend = "builtin",
        backends: Iterable[Backend] = (),
        model: Model | None = None,
        env: Mapping[str, str | None] | None = None,
        clock: Clock | None = None,
        on_record: Callable[[Record], None] | None = None,
        idle_timeout: float = 10.0,
        announce: bool = True,
        blocked: Collection[str] = (),
    ) -> None:
        self._cwd = Path(cwd or "").resolve()
        self._run_dir = Path(run_dir).resolve()
        self._state_dir = Path(state_dir or run_dir).resolve()
        self._env = Env(env or {})
        self._clock = clock or SystemClock()
        self._on_record = on_record
        self._idle_timeout = idle_timeout
        self._announce = announce
        self._model = resolve_model(model, self._cwd)
        self._session: Session | None = None
        self._resources = ExitStack()

        self._manager = PluginManager(blocked)
        self._plugins = self._manager.add_plugins(Lineup(self._manager, self._cwd).gather(plugins, blocked))
        self._features = {name: features_of(name, plugin) for name, plugin in self._plugins.items()}
        self._apis: dict[str, Api] = {}
        self._tools: dict[str, Tool] = {}
        for name, plugin in self._plugins.items():
            for tool in tools_of(name, plugin, partial(self._apis.get, name)):
                add_tool(self._tools, tool, name)
        known = (*NAMES, *self._tools)
        self._manager.add_hooks(known)
        self._types = dict(pair for name, one in self._plugins.items() for pair in types_of(name, one, known))
        for tool in self._tools.values():
            for kind in set(tool.types or ()) - self._types.keys():
                raise SetupError(f"tool {tool.name}: {unknown('agent type', kind, self._types)}")

        offered = [one for plugin in self._plugins.values() for one in getattr(plugin, "backends", ())]
        given = [*offered, *backends, *(() if isinstance(backend, str) else (backend,))]
        self._backends = Backends(given)
        self._backend = backend if isinstance(backend, str) else backend.name
        if self._backend not in self._backends:
            raise SetupError(unknown("backend", self._backend, self._backends))

    @property
    def api(self) -> Api:
        """The API for the program that runs the engine."""
        self._running()
        return self._apis["engine"]

    @property
    def reason(self) -> str | None:
        """Why the session ended, once it has. After a crash or a refusal it starts with "error"."""
        return self._session.reason if self._session else None

    async def idle(self) -> None:
        """Wait until no agent works and no `after` timer is pending, or until the session is ended."""
        await self._running().idle()

    async def ended(self) -> None:
        """Wait until `api.session.end()` is called, or a plugin's task crashes."""
        await self._running().ending.wait()

    async def __aenter__(self) -> Self:
        if self._session is not None:
            raise TreadleError("an Engine runs one session: make a new one")
        try:
            self._session = session = self._open()
        except BaseException as error:
            self._resources.close()
            if isinstance(error, OSError):
                raise SetupError(f"cannot start: {error}") from error
            raise
        try:
            await session.context.hooks.emit(SessionStart(session_id=session.id, cwd=self._cwd))
            if self._backend not in session.checked:
                for note in self.api.agent.check():
                    session.tell("engine", note)
        except BaseException as error:
            await self.__aexit__(type(error), error, error.__traceback__)
            raise
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        session = self._running()
        if isinstance(error, Exception):
            session.end(f"error: {describe(error)}")
        session.end("exit" if error is None else "interrupted")
        # Closing runs in a task of its own, so that no cancellation can leave a process behind.
        closing = asyncio.create_task(self._close(session))
        cancelled = None
        with anyio.CancelScope(shield=True):
            while not closing.done():
                try:
                    await asyncio.wait([closing])
                except asyncio.CancelledError as again:
                    cancelled = again
        closing.result()
        if cancelled is not None:
            raise cancelled

    def _open(self) -> Session:
        if not self._cwd.is_dir():
            raise SetupError(f"the working folder {self._cwd} does not exist")
        log = Log(self._run_dir / "log.jsonl", self._clock.time, self._on_record, self._make_folders)
        self._resources.callback(log.close)
        database = Database(self._state_dir / "store.sqlite")
        self._resources.callback(database.close)
        # Temporary files stay out of the state folder, which may lie in a slot, and whose path may be too
        # long for a socket.
        remove_abandoned()
        temp_dir = Path(self._resources.enter_context(TempFolder())).resolve()
        hooks = Dispatcher(Chains(self._manager, self._apis, self._tell), log.engine, self._tell)
        self._resources.callback(hooks.watchdog.close)
        networks = Networks(hooks, log, self._env)
        self._resources.callback(networks.close)
        context = SessionContext(
            hooks=hooks,
            log=log,
            clock=self._clock,
            env=self._env,
            networks=networks,
            cwd=self._cwd,
            state_dir=self._state_dir,
            temp_dir=temp_dir,
            backends=self._backends,
            backend=self._backend,
            model=self._model,
            types=self._types,
            tools=self._tools,
            idle_timeout=self._idle_timeout,
        )
        session = Session(context, self._run_dir, database, self._features)
        self._apis.update({name: Api(session, name) for name in ("engine", *self._plugins)})
        if self._announce:
            plugins = [*self._plugins]
            log.engine(
                "engine.start", version=__version__, format=FORMAT, plugins=plugins, sessionId=session.id
            )
        return session

    def _tell(self, plugin: str, text: str) -> None:
        self._running().tell(plugin, text)

    def _make_folders(self) -> None:
        for folder in (self._run_dir, self._state_dir):
            folder.mkdir(parents=True, exist_ok=True)
        if self._state_dir.name == ".treadle":
            with suppress(FileExistsError), (self._state_dir / ".gitignore").open("x") as ignore:
                ignore.write("*\n")

    async def _close(self, session: Session) -> None:
        with self._resources:
            await session.drain()
            try:
                with anyio.move_on_after(3 * GRACE):
                    await session.context.hooks.emit(SessionEnd(reason=session.reason or ""))
            finally:
                await session.end_processes()
                if self._announce:
                    session.context.log.engine("engine.end", reason=session.reason)
                await session.subscriptions.close()

    def _running(self) -> Session:
        if self._session is None:
            raise TreadleError("the engine has not started: use `async with Engine(...) as engine`")
        return self._session
