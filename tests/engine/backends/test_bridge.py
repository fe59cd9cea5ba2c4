"""The bridge, as the official MCP client meets it."""

import stat
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from support import records, until
from treadle import Engine, Verdict, on, tool
from treadle.backends import Abilities
from treadle.backends.bridge import TOKEN_VARIABLE, server
from treadle.backends.bridge.http import over_http
from treadle.backends.bridge.unix import Relay, over_socket


class Waiting:
    """A backend whose agents hold a bridge open while the test plays the CLI."""

    name = "waiting"
    abilities = Abilities(bridge=True)

    def __init__(self, transport):
        self.transport, self.seats = transport, {}

    def check(self, model, env, sandbox):
        return []

    def conversation(self, host):
        self.seats[host.agent.id] = Seat(host, self.transport)
        return self.seats[host.agent.id]


class Seat:
    def __init__(self, host, transport):
        self.id, self.bridge, self.transport = host.agent.id, server.Bridge(host, engine=False), transport
        self.thinking, self.finish = anyio.Event(), anyio.Event()

    @asynccontextmanager
    async def connect(self):
        async with self.transport(self.bridge) as self.way:
            yield

    async def reply(self, text):
        self.thinking.set()
        await self.finish.wait()
        self.bridge.verify()
        return "done"


class Tools:
    def __init__(self):
        self.ran, self.release = [], anyio.Event()

    @tool
    async def note(self, api, agent, text: str) -> str:
        """Take a note."""
        self.ran.append((agent.id, text[:20]))
        if text == "crash":
            raise RuntimeError("inner detail")
        if text == "slow":
            await self.release.wait()
        return f"{len(text)} characters"

    @on("tool.check")
    async def guard(self, api, e, next):
        return Verdict(deny="not that") if e.input.get("text") == "forbidden" else await next(e)


@asynccontextmanager
async def seated(tmp_path, transport, agents=1):
    backend, tools = Waiting(transport), Tools()
    async with Engine([tools], run_dir=tmp_path, cwd=tmp_path, backend=backend) as engine:
        for _ in range(agents):
            agent = await engine.api.agent.spawn("Wait.")
            await backend.seats[agent.id].thinking.wait()
        yield engine.api, tools, *backend.seats.values()


@asynccontextmanager
async def client(way, token="its own", statuses=None):
    token = way.token if token == "its own" else token
    if isinstance(way, Relay):
        relay = StdioServerParameters(
            command=way.argv[0], args=list(way.argv[1:]), env={TOKEN_VARIABLE: token}
        )
        async with Client(relay) as connected:
            yield connected
        return

    async def note(response):
        if statuses is not None:
            statuses.add(response.status_code)

    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, event_hooks={"response": [note]}, trust_env=False) as http,
        Client(streamable_http_client(way.url, http_client=http)) as connected,
    ):
        yield connected


async def call(connected, text, **options):
    result = await connected.call_tool("note", {"text": text}, **options)
    return result.is_error, result.content[0].text


async def refused(way, token):
    statuses = set()
    with pytest.RaisesGroup(MCPError, flatten_subgroups=True, allow_unwrapped=True):
        async with client(way, token, statuses) as connected:
            await call(connected, "intruder")
    return statuses


@pytest.mark.parametrize("transport", [over_socket, over_http])
async def test_each_call_passes_the_chain_once(tmp_path, monkeypatch, transport):
    monkeypatch.setattr(server, "PROGRESS_INTERVAL", 0.01)
    async with seated(tmp_path, transport) as (_, tools, seat), client(seat.way) as connected:

        async def on_progress(*report):
            tools.release.set()

        assert [offered.name for offered in (await connected.list_tools()).tools] == ["note"]
        assert await call(connected, "é" * 2_500_000) == (False, "2500000 characters")
        assert await call(connected, "slow", progress_callback=on_progress) == (False, "4 characters")
        assert await call(connected, "forbidden") == (True, "Denied: not that")
        failed, text = await call(connected, "crash")
        assert failed and "Traceback" not in text
        assert (await connected.call_tool("Bash", {"command": "touch made"})).is_error
    assert [text for _, text in tools.ran] == ["é" * 20, "slow", "crash"]
    assert len(records(tmp_path, "tool.call")) == len(records(tmp_path, "tool.result")) == 4
    assert not (tmp_path / "made").exists()


async def test_a_token_speaks_for_its_own_agent_until_that_is_closed(tmp_path):
    async with seated(tmp_path, over_http, agents=2) as (api, tools, one, two):
        assert one.way.url == two.way.url
        for seat in (one, two):
            async with client(seat.way) as connected:
                await call(connected, "mine")
            api.observe("leak", text=seat.way.token)
        assert await refused(one.way, None) == {401}
        assert await refused(one.way, "wrong") == {401}
        await api.agent.close(one.id)
        await api.agent.close(two.id)
        assert await refused(one.way, one.way.token) == {401}
    assert tools.ran == [(one.id, "mine"), (two.id, "mine")]
    assert one.way.token not in (tmp_path / "log.jsonl").read_text()


async def test_the_socket_is_private_and_fits_under_a_long_temp_folder(tmp_path, monkeypatch):
    (deep := tmp_path / ("d" * 120)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    async with seated(tmp_path, over_socket, agents=2) as (_, tools, one, two):
        path = Path(one.way.argv[-1])
        assert [stat.S_IMODE(p.stat().st_mode) for p in (path, path.parent)] == [0o600, 0o700]
        await refused(one.way, two.way.token)
    assert tools.ran == []
    assert not path.parent.exists()


async def test_only_a_sound_call_that_was_never_served_means_a_dead_bridge(tmp_path):
    async with seated(tmp_path, over_http, agents=2) as (api, _, sound, dead):
        for seat in (sound, dead):
            async with client(seat.way) as connected:
                await connected.list_tools()
                await call(connected, "served")
            seat.bridge.account("note", {"text": "served"})
            seat.bridge.account("note", {"text": 1}, "the CLI refused the arguments")
            seat.bridge.account("nose", {"text": "typo"}, "the CLI knows no such tool")
        dead.bridge.account("note", {"text": "lost"}, "Not connected")
        sound.finish.set()
        assert (await api.agent.wait(sound.id)).outcome == "done"
        done = await api.agent.wait(dead.id)
    assert done.outcome == "bridge_failed" and "Not connected" in done.reason


async def test_a_cli_that_has_hung_up_is_not_done(tmp_path):
    async with seated(tmp_path, over_socket) as (api, _, seat):
        async with client(seat.way) as connected:
            await connected.list_tools()
        await until(lambda: not seat.bridge.reached)
        seat.finish.set()
        assert (await api.agent.wait(seat.id)).outcome == "bridge_failed"
