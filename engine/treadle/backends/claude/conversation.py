"""A conversation with Claude Code. The CLI runs for one reply, and is resumed for the next.

Only the end of its process tree is sure to end every command, `nohup` and all, before a gate looks at the
slot. It also leaves an idle agent with no process, and no way to start a turn of its own.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import anyio
import orjson

from treadle._errors import unwrap
from treadle._process import runner
from treadle.backends.bridge import NAME, TOKEN_VARIABLE
from treadle.backends.bridge.server import Bridge
from treadle.backends.claude.backend import Claude
from treadle.backends.claude.failure import NoHistory
from treadle.backends.claude.launch import launch
from treadle.backends.claude.run import Run
from treadle.backends.protocol import Host
from treadle.backends.script import Player
from treadle.backends.stub import messages
from treadle.backends.stub.server import serve


@dataclass(frozen=True, kw_only=True)
class _Saved:
    """Kept in the agent's home, so `resume_from` finds it."""

    config: str
    session: str | None = None
    opening: str | None = None
    """The first prompt, until the CLI has answered: stopped early, it may have saved nothing."""


class ClaudeConversation:
    def __init__(self, backend: Claude, host: Host) -> None:
        self._backend, self._host = backend, host
        self._file = host.home / "claude.json"
        self._saved = _Saved(config=str(host.home / "claude"))
        if self._file.exists():
            earlier = _Saved(**orjson.loads(self._file.read_bytes()))
            sandbox = backend.around_cli(host.sandbox)
            # The copy of an earlier agent's home lacks what was written inside a container.
            self._saved = (
                earlier if sandbox and sandbox.container else replace(earlier, config=self._saved.config)
            )
        self._borrowed = self._saved.session is not None
        model = host.agent.model
        self._player = Player(model, host.home) if callable(model) else None

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        self._backend.check(self._host.agent.model, self._host.environ(), self._host.sandbox)
        yield

    async def reply(self, text: str) -> str:
        if self._saved.session:
            try:
                return await self._run(text)
            except NoHistory:
                if self._saved.opening is None:
                    raise
        opening = "\n\n".join(filter(None, (self._saved.opening, text.encode(errors="replace").decode())))
        self._save(session=None, opening=opening)
        return await self._run(opening)

    async def _run(self, text: str) -> str:
        host, session = self._host, self._saved.session
        bridge = Bridge(host, engine=self._backend.tools == "engine")
        try:
            async with AsyncExitStack() as stack:
                stub = (
                    await stack.enter_async_context(serve(self._player, messages)) if self._player else None
                )
                in_process, described, env = await self._offer(bridge, stack)
                cli = launch(self._backend, host, config=Path(self._saved.config), stub=stub, extra=env)
                argv = [*cli.argv, "--mcp-config", orjson.dumps({"mcpServers": described}).decode()]
                if session:
                    argv += [f"--resume={session}", "--await-initialize"]
                    argv += ["--fork-session"] if self._borrowed else []
                child = await stack.enter_async_context(
                    runner.start(argv, cwd=host.agent.cwd, env=cli.env, sandbox=cli.sandbox)
                )
                tasks = await stack.enter_async_context(anyio.create_task_group())
                run = Run(bridge, child, tasks, resumed=session is not None, named=self._named)
                answer = await run.answer(text, in_process)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise unwrap(group) from None
        self._save(opening=None)
        bridge.verify()
        return answer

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
        self._save(session=session)

    def _save(self, **changes: Any) -> None:
        saved = replace(self._saved, **changes)
        if saved != self._saved:
            self._saved = saved
            draft = self._file.with_suffix(".new")
            draft.write_bytes(orjson.dumps(saved))
            draft.replace(self._file)
