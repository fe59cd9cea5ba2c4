"""A conversation with Codex. Each process gets a fresh home, and only the stored conversation is kept.

Codex's databases name that conversation by its path, so a copy of them would make an agent that was started
with `resume_from` write into the earlier agent's.
"""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio

from treadle import __version__
from treadle._temp import TempFolder
from treadle.backends.codex import home
from treadle.backends.codex.backend import VERSION, Codex, endpoint
from treadle.backends.codex.meter import Meter
from treadle.backends.codex.rpc import Rejected, Rpc
from treadle.backends.codex.tools import Tools, offered_name
from treadle.backends.codex.turn import CodexTurn
from treadle.backends.driver.bookmark import Bookmark, joined
from treadle.backends.driver.start import start_cli
from treadle.backends.protocol import BackendError, Host
from treadle.backends.scripted.script import Call, Player
from treadle.backends.scripted.stub import responses
from treadle.backends.scripted.stub.environment import DUMMY_KEY, scripted_environ
from treadle.backends.scripted.stub.server import serve
from treadle.backends.silence import nudge

NAME = "Codex"
START_TIMEOUT = 120
EXIT_GRACE = 3
_SHORTEST_KEY = 16
_ROLE = (
    "You are a coding agent, working unattended. Your tools run in the folder {cwd}. Use them to do the task "
    "and to check your work, and end with a short summary."
)


@dataclass(frozen=True)
class _Thread:
    id: str
    rpc: Rpc
    tools: Tools
    meter: Meter


class _Dialect:
    """The Responses API, for a script that calls tools by their true names."""

    read, fail = staticmethod(responses.read), staticmethod(responses.fail)

    def answer(self, request: Any, move: Any, usage: Any) -> Any:
        if isinstance(move, Call):
            move = Call(offered_name(move.tool), **move.input)
        return responses.answer(request, move, usage)


class CodexConversation:
    _thread: _Thread

    def __init__(self, backend: Codex, host: Host) -> None:
        self._backend, self._host = backend, host
        self._mark = Bookmark.load(host.home)
        self._sessions = host.home / "codex-sessions"
        model = host.agent.model
        self._player = Player(model, host.home) if callable(model) else None

    def connect(self) -> AbstractAsyncContextManager[None]:
        return self._run()

    async def reply(self, text: str) -> str:
        # Codex passes on no refusal, so one of those is an empty answer too.
        empty_replies = 0
        while not (answer := await self._take_turn(text)).strip():
            text = nudge(empty_replies := empty_replies + 1)
        return answer

    async def _take_turn(self, text: str) -> str:
        thread, earlier = self._thread, self._mark.unanswered
        self._remember(unanswered=(text := joined(earlier, text)))
        turn = CodexTurn(self._host, thread.rpc, thread.tools, thread.meter, thread.id, self._stored)
        try:
            return await turn.run(text)
        except Rejected:
            if self._mark.unanswered:  # Said again, such as a text that is too long, it would fail again.
                self._remember(unanswered=earlier)
            raise

    @asynccontextmanager
    async def _run(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            folder = Path(stack.enter_context(TempFolder()))
            if self._player:
                url, key = f"{await stack.enter_async_context(serve(self._player, _Dialect()))}/v1", DUMMY_KEY
            else:
                url, key = endpoint(self._host.environ())
            env = self._environ(folder, key)
            self._sessions.mkdir(exist_ok=True)
            (folder / "sessions").symlink_to(self._sessions)
            home.write_settings(folder, home.QUIET)
            home.furnish(folder, await self._bundled_models(env), url=url, retries=self._player is None)
            tools = Tools(self._host)
            if self._mark.session:
                home.replace_tools(self._sessions, self._mark.session, tools.offered)
            argv = [*self._backend.command, "app-server", "--strict-config"]
            pipes = await stack.enter_async_context(start_cli(self._host, NAME, argv, env=env))
            with anyio.move_on_after(START_TIMEOUT) as waited:
                self._thread = await self._open(Rpc(pipes), tools)
            if waited.cancelled_caught:
                raise BackendError(f"Codex had opened no thread after {START_TIMEOUT} s")
            yield
            with anyio.move_on_after(EXIT_GRACE):  # It stores the rest of the conversation as it leaves.
                await pipes.child.stdin.aclose()
                while await pipes.receive() is not None:
                    pass

    def _environ(self, folder: Path, key: str) -> dict[str, str]:
        if len(key) >= _SHORTEST_KEY:
            self._host.redact(key)
        given = scripted_environ(self._host) if self._player else self._host.environ()
        # Codex's own variables can move its state elsewhere, or give it a place to run commands in.
        kept = {name: value for name, value in given.items() if not name.startswith("CODEX_")}
        certificate = {name: given[name] for name in given.keys() & {"CODEX_CA_CERTIFICATE"}}
        return {**kept, **certificate, "CODEX_HOME": str(folder), home.KEY_VARIABLE: key or "none"}

    async def _bundled_models(self, env: Mapping[str, str]) -> dict[str, Any]:
        argv = [*self._backend.command, "debug", "models", "--bundled"]
        async with start_cli(self._host, NAME, argv, env=env) as pipes:
            with anyio.move_on_after(START_TIMEOUT):
                if (bundled := await pipes.receive()) and "models" in bundled:
                    return bundled
            raise BackendError(f"Codex did not list its models, as {VERSION} does. {await pipes.death()}")

    async def _open(self, rpc: Rpc, tools: Tools) -> _Thread:
        client = {"name": "treadle", "version": __version__}
        hello = await rpc.ask("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        await rpc.send({"method": "initialized"})
        self._check_version(hello.get("userAgent", ""))
        agent, effort = self._host.agent, self._backend.effort
        settings = {
            "model": None if self._player else agent.model,
            "cwd": "/",
            "baseInstructions": joined(_ROLE.format(cwd=agent.cwd), self._host.system_prompt()),
            "approvalPolicy": "never",
            "sandbox": "read-only",
            "config": {"model_reasoning_effort": effort} if effort else None,
        }
        if self._mark.session:
            opened = await rpc.ask(
                "thread/resume", threadId=self._mark.session, excludeTurns=True, **settings
            )
        else:
            opened = await rpc.ask("thread/start", environments=[], dynamicTools=tools.offered, **settings)
        return _Thread(opened["thread"]["id"], rpc, tools, Meter(self._host, opened["model"]))

    def _check_version(self, user_agent: str) -> None:
        found = re.search(r"/(\d+\.\d+)\.\S*", user_agent)
        if not (found and VERSION.startswith(f"{found[1]}.")):
            self._host.tell(
                f"This is not Codex {VERSION}, which Treadle was tested with, and another version may have "
                "more tools of its own. Check it with `treadle probe --backend codex`."
            )

    def _stored(self) -> None:
        """Codex stores nothing of a thread before its first message, so only now can it be resumed."""
        self._mark.session = self._thread.id
        self._remember(unanswered="")

    def _remember(self, *, unanswered: str) -> None:
        self._mark.unanswered = unanswered
        self._mark.save(self._host.home)
