import re
import socket
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import anyio
import pytest
import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from support import mcp_server, until
from support.engines import reminding
from support.processes import Sleeper
from treadle import AgentCompact, SetupError, Verdict, on
from treadle.testing import Call, Say
from treadle_plugins import Channel, McpServers

STDIO = {"command": [sys.executable, mcp_server.__file__], "env": {"GREETING": "hello ${WHO}"}}
TOKEN = "a-dummy-token"


class Guard:
    @on("tool.check", tool="out__write")
    async def guard(self, api, e, next):
        return Verdict(deny="not there") if e.input["name"] == "forbidden" else await next(e)


@asynccontextmanager
async def over_http(folder):
    inner = mcp_server.make_server(folder).streamable_http_app()

    async def app(scope, receive, send):
        let_in = scope["type"] != "http" or (b"authorization", f"Bearer {TOKEN}".encode()) in scope["headers"]
        if scope["type"] == "http" and (folder / "garble").exists():
            answer = {
                "jsonrpc": "2.0",
                "id": (await Request(scope, receive).json())["id"],
                "result": {"content": 5},
            }
            return await JSONResponse(answer)(scope, receive, send)
        return await (inner if let_in else Response(status_code=401))(scope, receive, send)

    config = uvicorn.Config(app, log_config=None, interface="asgi3", ws="none", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, [listener])
            await until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            server.should_exit = True


async def test_a_stdio_servers_tools_pass_the_chain_and_it_is_started_again_after_a_crash(treadle):
    (treadle.cwd / "objection").touch()
    greetings = []

    def script(prompt):
        assert "not there" in (yield Call("out__write", name="forbidden", text=""))
        greetings.append((yield Call("out__write", name="first", text="")))
        assert "not today" in (yield Call("out__refuse"))
        assert "unknown tool" in (yield Call("out___Stop"))
        assert (yield Call("out__read_all", size=2_000_000)).endswith(
            "é\n[1950000 more characters were cut.]"
        )
        assert "not text: image" in (yield Call(tools[2]))
        died = yield Call("out__die")
        assert "went away" in died and "last words" not in died
        greetings.append((yield Call("out__write", name="second", text="")))

    await treadle.start(McpServers(servers={"out": STDIO}), Guard(), env={"WHO": "you"})
    tools = treadle.records("mcp-server", stopHook=True)[0]["tools"]
    assert len(tools) == 6 and all(re.fullmatch(r"out__\w{1,45}", name) for name in tools)
    assert (await treadle.run(script)).outcome == "done"
    await treadle.stop()

    assert {path.name for path in treadle.cwd.iterdir()} == {"objection", "first", "second"}
    assert treadle.records("tool.result", tool="out__refuse", isError=True)
    assert "last words" in treadle.records("mcp-error", tool="die")[0]["error"]
    pids = {greeting.removeprefix("hello you from ") for greeting in greetings}
    assert len(pids) == 2 and not any(Path(f"/proc/{int(pid)}").exists() for pid in pids)


async def test_an_http_servers_stop_hook_blocks_within_its_budget_and_never_a_question(treadle):
    def heeds(prompt):
        yield Call("out__write", name="objection", text="The cloth is torn.")
        assert (yield Say("Done.")) == "out: The cloth is torn."
        yield Call("out__write", name="objection", text="\n")

    def ignores(prompt):
        yield Call("out__write", name="objection", text="Still torn.")

    def asks(prompt):
        yield Call("ask_user", question="Mend it?")

    async with over_http(treadle.cwd) as url:
        servers = {"out": {"url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}}}
        with pytest.raises(SetupError, match="server out: cannot connect"):
            await treadle.start(McpServers(servers=servers), env={"TOKEN": "wrong"})
        await treadle.start(McpServers(servers=servers, max_blocks=2), Channel(), env={"TOKEN": TOKEN})
        turns = [await treadle.run(script) for script in (heeds, ignores, asks)]
        (treadle.cwd / "objection").unlink()  # the hook now fails
        turns.append(await treadle.run(prompt=f"It is {TOKEN}."))
        (treadle.cwd / "garble").touch()
        turns.append(await treadle.run())

    def alone(prompt):
        assert "went away" in (yield Call("out__refuse"))
        assert "cannot be reached" in (yield Call("out__refuse"))

    turns.append(await treadle.run(alone))
    assert [turn.outcome for turn in turns] == ["done", "done", "needs_user", "done", "done", "done"]
    assert [r["blocked"] for r in treadle.records("mcp-objection")] == [True, True, True, False]
    assert "the stop hook of out failed" in treadle.records("note")[0]["text"]
    assert "not MCP" in treadle.records("note")[1]["text"]
    assert TOKEN not in (treadle.run_dir / "log.jsonl").read_text()


async def test_a_call_with_no_answer_times_out(treadle):
    def script(prompt):
        yield Say((yield Call("out__hang")))

    (treadle.cwd / "objection").touch()
    async with over_http(treadle.cwd) as url:
        address = {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        await treadle.start(McpServers(servers={"out": address}, timeout=3))
        assert "no answer within 3 s" in (await treadle.run(script)).answer
        await treadle.stop()


async def test_a_server_that_never_answers_stops_the_start_and_is_ended(treadle):
    sleeper = Sleeper()
    with pytest.raises(SetupError, match="no answer within"):
        await treadle.start(McpServers(servers={"out": {"command": str(sleeper).split()}}, timeout=0.5))
    assert not sleeper.count()


@pytest.mark.parametrize(
    ("servers", "complaint"),
    [
        ({}, "name a server"),
        ({"a__b": STDIO}, "single _"),
        ({"out": {}}, "either `command` or `url`"),
        ({"out": {"comand": ["x"]}}, "Did you mean 'command'"),
        ({"out": {"command": ["x"], "headers": {}}}, "unknown option 'headers'"),
        ({"out": {"command": "python server.py"}}, "a list of words"),
        ({"out": {"command": ["x"], "env": {"PORT": 1}}}, "env takes text"),
        ({"out": {"command": ["x", "${TREADLE_NOT_SET}"]}}, "TREADLE_NOT_SET, which is not set"),
        ({"out": {"command": ["x"], "env": ["A=1"]}}, "env is a table"),
        ({"out": {"url": "localhost"}}, "must start with http"),
        ({"out": {"command": ["no-such-program"]}}, "server out: .*no-such-program"),
        ({"out": {"command": ["sh", "-c", "echo no licence >&2; exit 1"]}}, "server out: .*no licence"),
    ],
)
async def test_a_server_that_cannot_work_stops_the_start_and_says_why(treadle, servers, complaint):
    with pytest.raises(SetupError, match=complaint):
        await treadle.start(McpServers(servers=servers))


@pytest.mark.parametrize(("option", "value"), [("timeout", 0), ("max_blocks", -1)])
async def test_an_option_that_cannot_work_is_refused_by_name(treadle, option, value):
    with pytest.raises(SetupError, match=f"{option} must be"):
        await treadle.start(McpServers(servers={"out": STDIO}, **{option: value}))


async def test_a_compaction_hook_is_hidden_from_the_model_and_speaks_after_a_compaction(treadle):
    def script(prompt):
        assert "unknown tool" in (yield Call("out___PostCompact"))

    (treadle.cwd / "objection").touch()
    async with over_http(treadle.cwd) as url:
        server = {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        await treadle.start(McpServers(servers={"out": server}), reminding("From beneath."))
        compaction = AgentCompact(agent_id=(await treadle.run(script)).agent_id)
        failed = await treadle.api.emit(compaction)
        (treadle.cwd / "reminder").write_text("Ticket 7 is open.")
        answered = await treadle.api.emit(compaction)
        await treadle.stop()
    assert (failed.text, answered.text) == ("From beneath.", "From beneath.\n\nout: Ticket 7 is open.")
    assert "compaction hook of out failed" in treadle.records("note")[0]["text"]


async def test_a_long_result_passes_model_read_before_it_is_cut(treadle):
    class Count:
        @on("model.read", uncut=True)
        async def count(self, api, e, next):
            return await next(replace(e, text=f"{len(e.text)} characters"))

    def script(prompt):
        assert "60000 characters" in (yield Call("out__read_all", size=60_000))

    await treadle.start(McpServers(servers={"out": STDIO}), Count(), env={"WHO": "you"})
    await treadle.run(script)
