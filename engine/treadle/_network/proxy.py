"""What happens to one connection that wants to leave a private network."""

import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

import anyio
import h11
from anyio.abc import ByteStream

from treadle._errors import SetupError, describe
from treadle._events.destinations import LOCALHOST, Destinations, as_address
from treadle._network import http
from treadle._network.http import Peer, Target
from treadle._network.upstream import Upstream, upstream_for

CONNECT_TIMEOUT = 20


class Refused(Exception):
    """The sentence that tells a program why it may not connect."""


async def resolve(host: str, port: int) -> list[str]:
    if host == "localhost":
        return [str(address) for address in LOCALHOST]
    if as_address(host) is not None:
        return [host]
    found = await anyio.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


@dataclass(kw_only=True)
class Proxy:
    destinations: Destinations
    environ: Callable[[], Mapping[str, str]]
    judge: Callable[[str, int], Awaitable[str | None]]
    """Asks the hooks and the list about a host and port. Returns why not."""
    refuse: Callable[[str, int, str], str]
    """Takes note of a refusal, and words it."""
    granted: set[tuple[str, int]] = field(default_factory=set)
    """The model and the bridge of a CLI inside, which nothing judges."""

    async def forward(self, client: ByteStream, port: int) -> None:
        """Serve a connection to a port that stands for the same port of the host."""
        try:
            addresses, _ = await self._route(Target("localhost", port, None))
        except Refused:
            return
        async with await _connect(addresses, port) as server:
            await http.splice(client, server)

    async def serve(self, stream: ByteStream) -> None:
        client = Peer(stream, we_serve=True)
        try:
            if not isinstance(request := await client.receive(), h11.Request):
                return None
            target = Target.of(request)
        except (ValueError, h11.RemoteProtocolError) as error:
            return await client.turn_down(400, str(error))
        try:
            addresses, upstream = await self._route(target)
            async with await _connect(addresses, upstream.port if upstream else target.port) as connection:
                await _carry(client, Peer(connection, we_serve=False), request, target, upstream)
        except Refused as refusal:
            await client.turn_down(403, str(refusal))
        except (OSError, SetupError) as error:
            await client.turn_down(502, f"The sandbox's proxy cannot reach {target}: {describe(error)}")

    async def _route(self, target: Target) -> tuple[Sequence[str], Upstream | None]:
        """The addresses to connect to, which are the upstream proxy's if there is one.

        A name is looked up only once it is allowed, as a look-up can carry data out too. It is looked up only
        once, so the addresses that are judged are those that are used.
        """
        host, port = target.host, target.port
        judged = (host, port) not in self.granted
        if judged and (reason := await self.judge(host, port)) is not None:
            raise Refused(self.refuse(host, port, reason))
        upstream = upstream_for(self.environ(), "https" if target.path is None else "http", host, port)
        try:
            addresses = await resolve(host, port)
        except socket.gaierror:
            if upstream is None:
                raise
            addresses = []  # Behind a proxy, it is common that only the proxy can look names up.
        for address in addresses if judged else ():
            if reason := self.destinations.address_refusal(address, port):
                raise Refused(self.refuse(host, port, reason))
        return await resolve(upstream.host, upstream.port) if upstream else addresses, upstream


async def _connect(addresses: Sequence[str], port: int) -> ByteStream:
    """The first of the addresses that answers."""
    failure = OSError("it has no address")
    for address in addresses:
        try:
            with anyio.fail_after(CONNECT_TIMEOUT):
                return await anyio.connect_tcp(address, port)
        except OSError as error:
            failure = error.__cause__ if isinstance(error.__cause__, OSError) else error
    raise failure


async def _carry(
    client: Peer, server: Peer, request: h11.Request, target: Target, upstream: Upstream | None
) -> None:
    if target.path is not None:
        login = upstream.login if upstream else None
        return await http.exchange(client, server, request, target, proxy_login=login)
    if upstream:
        await http.open_tunnel(server, target, upstream.login)
    return await http.tunnel(client, server)
