"""The proxy's HTTP: one request on each connection, either a CONNECT or one with an absolute URL."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import anyio
import h11
from anyio.abc import ByteStream

from treadle._events.destinations import authority, host_name

BROKEN = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, h11.ProtocolError)
"""What either end of a connection can cause."""
_FOR_ONE_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"upgrade"}
Headers = list[tuple[bytes, bytes]]


class Peer:
    """One end of an HTTP connection."""

    def __init__(self, stream: ByteStream, *, we_serve: bool) -> None:
        self.stream = stream
        self.state = h11.Connection(h11.SERVER if we_serve else h11.CLIENT)

    async def receive(self) -> object:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            try:
                self.state.receive_data(await self.stream.receive())
            except anyio.EndOfStream:
                self.state.receive_data(b"")
        return event

    async def send(self, *events: h11.Event) -> None:
        if data := b"".join(self.state.send(event) or b"" for event in events):
            await self.stream.send(data)

    async def turn_down(self, status: int, text: str) -> None:
        """The text is the status line too, as few programs show the body of a failed CONNECT."""
        line = " ".join(text.split()).encode("ascii", "replace")
        headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(line) + 1))]
        head = h11.Response(
            status_code=status, reason=line[:500], headers=[*headers, ("Connection", "close")]
        )
        await self.send(head, h11.Data(line + b"\n"), h11.EndOfMessage())
        # A close with an upload still unread would reset the connection before the client reads the answer.
        await self.stream.send_eof()
        with anyio.move_on_after(5):
            async for _ in self.stream:
                pass


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    path: str | None
    """None for a tunnel."""

    @classmethod
    def of(cls, request: h11.Request) -> "Target":
        """Raises `ValueError`."""
        text, tunnel = request.target.decode(), request.method == b"CONNECT"
        url = urlsplit(f"//{text}" if tunnel else text)
        port = url.port if tunnel or url.port is not None else 80
        if not (url.hostname and port and (tunnel or url.scheme == "http")):
            raise ValueError("this proxy takes CONNECT HOST:PORT, or a request for a whole http:// URL")
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        return cls(host_name(url.hostname), port, None if tunnel else path)

    def __str__(self) -> str:
        return authority(self.host, self.port)


async def open_tunnel(upstream: Peer, target: Target, login: Headers) -> None:
    """Ask another proxy for a tunnel. Raises `OSError` unless it agrees."""
    headers = [(b"Host", str(target).encode()), *login]
    await upstream.send(
        h11.Request(method="CONNECT", target=str(target), headers=headers), h11.EndOfMessage()
    )
    while isinstance(answer := await upstream.receive(), h11.InformationalResponse):
        pass
    if not isinstance(answer, h11.Response) or answer.status_code >= 300:
        raise OSError(f"the upstream proxy answered {getattr(answer, 'status_code', 'nothing')}")


async def tunnel(client: Peer, server: Peer) -> None:
    await client.receive()  # A CONNECT has no body, so this is its end.
    await client.send(h11.Response(status_code=200, reason="Connection established", headers=[]))
    for source, sink in ((client, server), (server, client)):
        if early := source.state.trailing_data[0]:
            await sink.stream.send(early)
    await splice(client.stream, server.stream)


async def splice(one: ByteStream, other: ByteStream) -> None:
    """Copy both ways, until both have ended or one breaks."""

    async def copy(source: ByteStream, sink: ByteStream) -> None:
        try:
            async for data in source:
                await sink.send(data)
            await sink.send_eof()
        except BROKEN:
            both.cancel_scope.cancel()

    async with anyio.create_task_group() as both:
        both.start_soon(copy, one, other)
        both.start_soon(copy, other, one)


async def exchange(
    client: Peer, server: Peer, request: h11.Request, target: Target, *, proxy_login: Headers | None
) -> None:
    """Pass on this request and no other, as a second one could name a host that nobody has judged.

    With a `proxy_login`, even an empty one, the server is an upstream proxy.
    """
    host = str(target).removesuffix(":80")
    url = f"{'' if proxy_login is None else f'http://{host}'}{target.path}"
    headers = [(b"Host", host.encode()), *_passed_on(request.headers.raw_items()), *(proxy_login or ())]
    await server.send(h11.Request(method=request.method, target=url, headers=headers))

    async def upload() -> None:
        with suppress(*BROKEN):  # A server may answer, and close, before it has read all.
            while isinstance(part := await client.receive(), h11.Data):
                await server.send(part)
            await server.send(h11.EndOfMessage())

    async with anyio.create_task_group() as both:
        both.start_soon(upload)
        with suppress(*BROKEN):
            await _pass_response(server, client)
        both.cancel_scope.cancel()


async def _pass_response(server: Peer, client: Peer) -> None:
    while isinstance(head := await server.receive(), h11.InformationalResponse):
        await client.send(head)
    if isinstance(head, h11.Response):
        headers = _passed_on(head.headers.raw_items())
        await client.send(h11.Response(status_code=head.status_code, reason=head.reason, headers=headers))
        while isinstance(part := await server.receive(), h11.Data):
            await client.send(part)
        await client.send(h11.EndOfMessage())


def _passed_on(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """A message with two ways to tell its length could be read as two messages, so it keeps only one."""
    headers = list(headers)
    dropped = {b"host", *_FOR_ONE_HOP}
    if any(name.lower() == b"transfer-encoding" for name, _ in headers):
        dropped.add(b"content-length")
    kept = [(name, value) for name, value in headers if name.lower() not in dropped]
    return [*kept, (b"Connection", b"close")]
