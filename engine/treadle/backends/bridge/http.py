"""The bridge over streamable HTTP: one loopback port for a session, and one bearer token for each agent."""

import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field

import anyio
import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from treadle.backends.bridge import MAX_MESSAGE
from treadle.backends.bridge.server import Bridge


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    url: str
    token: str = field(repr=False)


@asynccontextmanager
async def over_http(bridge: Bridge) -> AsyncIterator[Endpoint]:
    """Serve `bridge` under a new token, which is revoked on exit."""
    port = await bridge.host.shared(_open_port)
    token = secrets.token_urlsafe()
    bridge.host.redact(token)
    manager = StreamableHTTPSessionManager(bridge.server, stateless=True, max_request_body_size=MAX_MESSAGE)
    async with manager.run():
        port.agents[token] = manager.handle_request
        try:
            bridge.host.observe("bridge.open", transport="http", address=port.address)
            yield Endpoint(url=f"http://{port.address}/mcp", token=token)
        finally:
            del port.agents[token]


@dataclass
class _Port:
    """The token alone says which agent is calling."""

    address: str
    agents: dict[str, ASGIApp] = field(default_factory=dict)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        offered = Headers(scope=scope).get("authorization", "").encode()
        app: ASGIApp = Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
        for token, agent in self.agents.items():
            if secrets.compare_digest(offered, f"Bearer {token}".encode()):
                app = agent
        await app(scope, receive, send)


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()


@asynccontextmanager
async def _open_port() -> AsyncIterator[_Port]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = _Port("{}:{}".format(*listener.getsockname()))
        server = _Server(
            uvicorn.Config(port, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1)
        )

        async def serve() -> None:
            with anyio.CancelScope(shield=True):
                await server.serve([listener])

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(serve)
            try:
                yield port
            finally:
                server.should_exit = True
