"""The HTTP server that stands in for a model's API."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp

import anyio
import h11
import orjson
from anyio.abc import SocketAttribute, SocketStream

from treadle._events.events import Script
from treadle._events.usage import Usage
from treadle._temp import TempFolder
from treadle.backends.protocol import BackendError
from treadle.backends.scripted.script import Call, Cut, Fail, Hang, Move, Player, Say, is_transient
from treadle.backends.scripted.stub.dialect import Dialect, Prompt, Request, Response, as_json

Watcher = Callable[[Request, Move, Usage], Awaitable[None]]


@asynccontextmanager
async def serve(player: Player, dialect: Dialect, *, watch: Watcher | None = None) -> AsyncIterator[str]:
    """Serve `player` on loopback, and yield the base URL. `watch` sees each move before it is sent."""
    with TempFolder() as scratch:
        model = _Model(dialect, watch, Path(scratch), {None: player})
        listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
        async with listener, anyio.create_task_group() as tasks:
            tasks.start_soon(listener.serve, model.converse)
            yield f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}"
            tasks.cancel_scope.cancel()


@dataclass
class _Model:
    dialect: Dialect
    watch: Watcher | None
    scratch: Path
    players: dict[str | None, Player]
    delegated: dict[str, Script] = field(default_factory=dict)
    """Scripts for sub-agents, by their prompt: `Call("Agent", prompt=..., script=...)`."""
    last: dict[str | None, tuple[Prompt, Move, Usage]] = field(default_factory=dict)

    async def converse(self, stream: SocketStream) -> None:
        http = h11.Connection(h11.SERVER)
        with suppress(anyio.EndOfStream, anyio.BrokenResourceError, h11.ProtocolError):
            async with stream:
                while True:
                    response = await self._respond(await _receive(http, stream))
                    if response is None:
                        await stream.receive()  # This waits until the client gives up.
                        return
                    headers = [*response.headers.items(), ("content-length", str(len(response.body)))]
                    head = h11.Response(status_code=response.status, headers=headers)
                    if response.cut_at is not None:
                        await stream.send((http.send(head) or b"") + response.body[: response.cut_at])
                        return
                    parts = (head, h11.Data(response.body), h11.EndOfMessage())
                    await stream.send(b"".join(http.send(part) or b"" for part in parts))
                    http.start_next_cycle()

    async def _respond(self, request: Request) -> Response | None:
        if not isinstance(request.body, dict):
            # Pages answer a GET, which has no body.
            pages: dict[str, object] = getattr(self.dialect, "pages", {})
            return as_json(pages[request.path]) if request.path in pages else Response(status=404)
        prompt = self.dialect.read(request)
        if isinstance(prompt, Response):
            return prompt
        if prompt.subagent not in self.last or self.last[prompt.subagent][0] != prompt:
            self.last[prompt.subagent] = (prompt, *self._play(prompt))
            if self.watch:
                await self.watch(request, *self.last[prompt.subagent][1:])
        _, move, usage = self.last[prompt.subagent]
        if is_transient(move):
            del self.last[prompt.subagent]
        if isinstance(move, Hang):
            return None
        if isinstance(move, Cut):
            whole = self.dialect.answer(request, Say("The first half, and the second."), usage)
            return replace(whole, cut_at=len(whole.body) // 2)
        if isinstance(move, Fail):
            response = self.dialect.fail(request, move)
            wait = {} if move.retry_after is None else {"retry-after": f"{move.retry_after:g}"}
            final = {} if is_transient(move) else {"x-should-retry": "false"}
            return replace(response, headers={**response.headers, **wait, **final})
        return self.dialect.answer(request, move, usage)

    def _play(self, prompt: Prompt) -> tuple[Move, Usage]:
        if prompt.subagent not in self.players:
            asked = max((text for text in self.delegated if text in prompt.text), key=len, default=None)
            if asked is None:
                return Say("done"), Usage()
            self.players[prompt.subagent] = Player(self.delegated[asked], Path(mkdtemp(dir=self.scratch)))
        player = self.players[prompt.subagent]
        try:
            move = player.play(prompt.text)
        except BackendError as error:
            return Fail(message=str(error)), Usage()
        if isinstance(move, Call):
            input = dict(move.input)
            if callable(input.get("script")):
                self.delegated[input.get("prompt", "")] = input.pop("script")
            # Scripts pass paths as they are, and a model can send only JSON.
            move = Call(move.tool, **orjson.loads(orjson.dumps(input, default=str)))
        return move, player.usage


async def _receive(http: h11.Connection, stream: SocketStream) -> Request:
    path, headers, body = "", {}, bytearray()
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if isinstance(event, h11.Request):
            path = event.target.decode()
            headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
        elif isinstance(event, h11.Data):
            body += event.data
        else:
            http.receive_data(await stream.receive(1 << 20))
    try:
        return Request(path=path, headers=headers, body=orjson.loads(body))
    except orjson.JSONDecodeError:
        return Request(path=path, headers=headers, body=None)
