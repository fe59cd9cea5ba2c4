"""One agent's conversation: the bridge, the scripted model if any, and the process that uses them."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

import anyio

from treadle.backends.acp.client import Client
from treadle.backends.acp.profile import Profile
from treadle.backends.bridge.http import Endpoint, over_http
from treadle.backends.bridge.server import Bridge
from treadle.backends.bridge.unix import Relay, over_socket
from treadle.backends.driver.restartable import RestartableCli
from treadle.backends.driver.start import start_cli
from treadle.backends.protocol import BackendError, Host
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub.environment import scripted_environ
from treadle.backends.scripted.stub.server import serve

START_TIMEOUT = 120


class AcpConversation:
    def __init__(self, host: Host, profile: Profile) -> None:
        self._host, self._profile = host, profile
        model = host.agent.model
        self._player = Player(model, host.home) if callable(model) else None
        self._cli = RestartableCli(self._run)

    def connect(self) -> AbstractAsyncContextManager[None]:
        return self._cli.connect()

    async def reply(self, text: str) -> str:
        client = await self._cli.running()
        answer = await client.reply(text)
        # The protocol cannot end what a command left running, but the end of the process does.
        if client.ran_commands and client.can_resume:
            await self._cli.stop()
        return answer

    @asynccontextmanager
    async def _run(self) -> AsyncIterator[Client]:
        host, profile, options = self._host, self._profile, self._profile.options
        bridge = Bridge(host, engine=not profile.own, options=profile.manner)
        async with AsyncExitStack() as stack:
            way: Relay | Endpoint | None = None
            if bridge.tools and options.bridge == "http":
                way = await stack.enter_async_context(over_http(bridge))
            elif bridge.tools:
                way = await stack.enter_async_context(over_socket(bridge))
            stub = None
            if self._player:
                dialect = profile.dialect({tool.name: alias for alias, tool in bridge.tools.items()})
                stub = await stack.enter_async_context(serve(self._player, dialect))
            launch = profile.launch(way, stub)
            sandbox = host.sandbox if profile.own else None
            sandbox = sandbox and sandbox.allowing(
                writable=[
                    *launch.writable,
                    *options.writable,
                    *([way.folder] if isinstance(way, Relay) else []),
                ],
                pass_env=[*launch.env, *launch.keys, *options.pass_env],
            )
            env = {**(scripted_environ(host) if stub else host.environ()), **launch.env}
            for key in launch.keys:
                host.redact(env.get(key, ""))
            urls = filter(None, [stub or launch.model_url, way.url if isinstance(way, Endpoint) else None])
            started = start_cli(
                host, options.name, launch.argv, env=env, cwd=profile.cwd, sandbox=sandbox, reaching=urls
            )
            client = Client(profile, bridge, await stack.enter_async_context(started))
            stack.push_async_callback(client.close)
            with anyio.move_on_after(START_TIMEOUT) as waited:
                await client.open(launch)
            if waited.cancelled_caught:
                raise BackendError(f"{options.name} had opened no ACP session after {START_TIMEOUT} s")
            yield client
