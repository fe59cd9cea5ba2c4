"""The plugin: it keeps the token, and answers the factory's events for pull requests."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import anyio

from treadle import (
    Api,
    Completed,
    Next,
    ProcessRun,
    SessionEnd,
    SessionStart,
    SetupError,
    TreadleError,
    Verdict,
    on,
    require_extra,
)
from treadle_plugins import (
    CannotTell,
    FactoryStart,
    FactorySync,
    Published,
    Route,
    Synced,
    TaskPublish,
    TaskPush,
)
from treadle_plugins.forge import inert
from treadle_plugins.forge.options import Options
from treadle_plugins.forge.protocol import BadToken
from treadle_plugins.forge.sign_in import git_variables

if TYPE_CHECKING:  # Every command loads this module, and only a loop needs HTTP.
    from treadle_plugins.forge.syncing import Syncer

_UNTIL_DONE = None  # Each request has a timeout of its own.


@dataclass(kw_only=True)
class Forge(Options):
    """Makes tasks of labelled issues, and lands tasks by pull request."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._token = ""
        self._syncer: Syncer | None = None

    def token(self) -> str:
        """Raises `SetupError` unless the session has one."""
        if not self._token:
            raise SetupError(f"Set {self.token_variable} to a token that can write to {self.repo}.")
        if not re.fullmatch(r"[!-~]+", self._token):
            raise SetupError(f"{self.token_variable} has a space, or a character that no token has.")
        return self._token

    @on("session.start")
    async def take_token(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        """It leaves the environment, so that no option can pass it on to an agent, a gate or a server."""
        self._token = api.env.get(self.token_variable, "").strip()
        api.env.unset(self.token_variable)
        if self._token:
            api.redact(self._token)
        await next(e)

    @on("session.end")
    async def hang_up(self, api: Api, e: SessionEnd, next: Next[SessionEnd, None]) -> None:
        await next(e)
        await self._close()

    @on("process.run")
    async def sign_in_git(self, api: Api, e: ProcessRun, next: Next[ProcessRun, Completed]) -> Completed:
        # In any other folder, git could be made to run a program that an agent wrote.
        is_in_checkout = e.slot is None and (e.cwd or api.session.cwd) == api.session.cwd
        if self._token and is_in_checkout and "git" in e.argv[:5]:
            added = git_variables(self.origin, self._token, {**api.env.all(), **e.env})
            e = replace(e, env={**e.env, **added})
        return await next(e)

    @on(FactoryStart, budget=_UNTIL_DONE)
    async def connect(self, api: Api, e: FactoryStart, next: Next[FactoryStart, Route]) -> Route:
        try:
            require_extra("forge", "httpx2")
            token = self.token()
        except SetupError as error:
            return Route(deny=f"forge: {error}")
        from treadle_plugins.forge.desk import Desk
        from treadle_plugins.forge.syncing import Syncer

        await self._close()
        self._syncer = Syncer(Desk.open(api, self, token))
        await self._syncer.check_access()
        return replace(await next(e), by_pull_request=True)

    @on(FactorySync, budget=_UNTIL_DONE)
    async def sync(self, api: Api, e: FactorySync, next: Next[FactorySync, Synced]) -> Synced:
        await next(e)
        return await self._connected().sync(e)

    @on(TaskPush, budget=_UNTIL_DONE)
    async def vet_push(self, api: Api, e: TaskPush, next: Next[TaskPush, Verdict]) -> Verdict:
        from treadle_plugins.forge.publishing import workflows_among

        syncer = self._connected()
        try:
            # What is pushed to a pull request that has ended would pass for landed, and never be seen.
            if await syncer.pulls.has_ended((await syncer.desk.factory.tasks([e.task_id]))[e.task_id]):
                return CannotTell(deny="Its pull request has ended.")
        except TreadleError as error:
            return CannotTell(deny=await self._noted(error))
        if not e.is_approved and (workflows := workflows_among(e.paths)):
            return Verdict(deny=f"A push would run its change to CI: {', '.join(workflows[:20])}.")
        return await next(replace(e, message=inert.plain(e.message)))

    @on(TaskPublish, budget=_UNTIL_DONE)
    async def publish(self, api: Api, e: TaskPublish, next: Next[TaskPublish, Published]) -> Published:
        from treadle_plugins.forge.publishing import publish

        await next(e)
        syncer = self._connected()
        try:
            return await publish(syncer.desk, syncer.pulls, e)
        except TreadleError as error:
            return Published(remark=await self._noted(error))

    async def _noted(self, error: Exception) -> str:
        if isinstance(error, BadToken):
            await self._connected().desk.factory.pause_for_token(str(error))
        return str(error)

    def _connected(self) -> "Syncer":
        assert self._syncer, "factory.start comes before the factory's other events"
        return self._syncer

    async def _close(self) -> None:
        if self._syncer:
            with anyio.CancelScope(shield=True):
                await self._syncer.desk.client.close()
        self._syncer = None
