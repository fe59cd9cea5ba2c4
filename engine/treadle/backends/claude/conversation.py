"""A conversation with Claude Code. The CLI runs for one reply, and is resumed for the next.

Only the end of its process tree is sure to end every command, `nohup` and all, before a gate looks at the
slot. It also leaves an idle agent with no process, and no way to start a turn of its own.
"""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import orjson

from treadle.backends.bridge import NAME, TOKEN_VARIABLE
from treadle.backends.bridge.server import Bridge
from treadle.backends.claude.backend import Claude
from treadle.backends.claude.failure import NoHistory
from treadle.backends.claude.launch import launch
from treadle.backends.claude.run import Run
from treadle.backends.driver.bookmark import Bookmark, joined
from treadle.backends.driver.restartable import RestartableCli
from treadle.backends.driver.start import start_cli
from treadle.backends.protocol import Host
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub import messages
from treadle.backends.scripted.stub.server import serve


class ClaudeConversation:
    def __init__(self, backend: Claude, host: Host) -> None:
        self._backend, self._host = backend, host
        self._mark = Bookmark.load(host.home)
        sandbox = backend.around_cli(host.sandbox)
        # The copy of an earlier agent's home lacks what was written inside a container.
        if not (self._mark.folder and sandbox and sandbox.container):
            self._mark.folder = str(host.home / "claude")
        self._borrowed = self._mark.session is not None
        model = host.agent.model
        self._player = Player(model, host.home) if callable(model) else None
        self._cli = RestartableCli(self._run)

    def connect(self) -> AbstractAsyncContextManager[None]:
        return self._cli.connect()

    async def reply(self, text: str) -> str:
        run, mark = await self._cli.running(), self._mark
        if not run.resumed:
            text = mark.unanswered = joined(mark.unanswered, text)
            mark.save(self._host.home)
        try:
            answer = await run.answer(text)
        except NoHistory:
            if not (run.resumed and mark.unanswered):
                raise
            mark.session = None  # The CLI was stopped before it had saved the first prompt.
            await self._cli.stop()
            return await self.reply(text)
        mark.unanswered = ""
        mark.save(self._host.home)
        await self._cli.stop()
        return answer

    @asynccontextmanager
    async def _run(self) -> AsyncIterator[Run]:
        host, session = self._host, self._mark.session
        self._backend.check(host.agent.model, host.environ(), host.sandbox)
        bridge = Bridge(host, engine=self._backend.tools == "engine")
        async with AsyncExitStack() as stack:
            stub = await stack.enter_async_context(serve(self._player, messages)) if self._player else None
            in_process, described, env = await self._offer(bridge, stack)
            cli = launch(self._backend, host, config=Path(self._mark.folder), stub=stub, extra=env)
            argv = [*cli.argv, "--mcp-config", orjson.dumps({"mcpServers": described}).decode()]
            if session:
                argv += [f"--resume={session}", "--await-initialize"]
                argv += ["--fork-session"] if self._borrowed else []
            urls = [*cli.model_urls, *(server["url"] for server in described.values() if "url" in server)]
            started = start_cli(
                host, "Claude Code", argv, env=cli.env, cwd=host.agent.cwd, sandbox=cli.sandbox, reaching=urls
            )
            run = Run(
                bridge, await stack.enter_async_context(started), resumed=bool(session), named=self._named
            )
            async with run.started(in_process):
                yield run

    async def _offer(
        self, bridge: Bridge, stack: AsyncExitStack
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, str]]:
        """The bridge as the SDK takes it, as the CLI takes it, and the variables that the latter names."""
        if not bridge.tools:
            return {}, {}, {}
        if self._backend.bridge == "socket":
            server = {"type": "sdk", "name": NAME}
            return {NAME: {**server, "instance": bridge.server}}, {NAME: server}, {}
        from treadle.backends.bridge.http import over_http

        endpoint = await stack.enter_async_context(over_http(bridge))
        # The CLI fills in the token, so `ps` does not show it.
        headers = {"Authorization": f"Bearer ${{{TOKEN_VARIABLE}}}"}
        remote = {"type": "http", "url": endpoint.url, "headers": headers}
        return {}, {NAME: remote}, {TOKEN_VARIABLE: endpoint.token}

    def _named(self, session: str) -> None:
        self._borrowed = False
        self._mark.session = session
        self._mark.save(self._host.home)
