"""`network`, with real sandboxes and clients. Servers are on loopback, and a table stands in for DNS."""

import os
import socket
import ssl
import subprocess
from base64 import b64encode
from dataclasses import replace
from pathlib import Path

import pytest

from support import need, until
from support.guarded import bash
from support.servers import web_server
from treadle import Claude, Gemini, ProcessError, Sandbox, SetupError, SpawnDenied, Verdict, on, tool
from treadle._network import acceptor, proxy
from treadle._process.namespace import NamespaceMaker
from treadle._process.runner import run
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub import messages
from treadle.backends.scripted.stub.environment import DUMMY_KEY
from treadle.backends.scripted.stub.server import serve
from treadle.testing import Call, Say
from treadle_plugins import Container, Gate, GateRun, SlotGuard

CURL = "curl -fsS -m 20"
NO_UPSTREAM = {
    spelt: None
    for name in ("http", "https", "all", "no")
    for spelt in (f"{name}_proxy", f"{name}_proxy".upper())
}


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """The names that the proxy has asked about. Only `index.test` has an address."""
    need("bwrap")
    need("curl")
    names = []

    async def getaddrinfo(host, port, **_):
        names.append(host)
        if host != "index.test":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.3", port))]

    monkeypatch.setattr(proxy.anyio, "getaddrinfo", getaddrinfo)
    return names


@pytest.fixture
def server():
    with web_server("127.0.0.3") as server:
        yield server


async def play(yard, network, *commands, plugins=(), env=()):
    async with yard.engine(*plugins, SlotGuard(network=network), env={**NO_UPSTREAM, **dict(env)}) as engine:
        return await yard.play(engine, *map(bash, commands))


@pytest.mark.parametrize("how", ["", "--proxytunnel"])
async def test_a_large_body_goes_to_a_listed_name_and_back(yard, server, how):
    post = f"{CURL} {how} --data-binary @sent index.test:{server.port}/a?b=c > back"
    seen = await play(
        yard, ["index.test", "127.0.0.3"], f"head -c 3M /dev/urandom > sent; {post}; cmp sent back"
    )
    assert seen == ["(no output)"]
    assert [line for line, _ in server.requests] == ["POST /a?b=c HTTP/1.1"]


async def test_a_client_checks_the_certificate_of_the_listed_host_itself(yard, tmp_path):
    key, certificate = tmp_path / "tls.key", tmp_path / "tls.crt"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=index.test -addext subjectAltName=DNS:index.test"
    argv = [need("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    with web_server("127.0.0.3", tls) as server:
        get = f"{CURL} https://index.test:{server.port}"
        trusting, wary = await play(yard, ["index.test", "127.0.0.3"], f"{get} --cacert {certificate}", get)
    assert trusting == "hello"
    assert "certificate" in wary
    assert len(server.requests) == 1


@pytest.mark.parametrize("network", [["index.test"], ["*"]])
async def test_a_name_that_leads_to_an_unlisted_loopback_address_is_refused(yard, server, network):
    (seen,) = await play(yard, network, f"{CURL} index.test:{server.port}")
    assert "it resolves to 127.0.0.3" in seen
    assert server.requests == []


async def test_a_name_that_is_not_listed_is_never_looked_up(yard, looked_up):
    await play(yard, ["other.test"], f"{CURL} https://index.test", f"{CURL} https://other.test")
    assert looked_up == ["other.test"]


async def test_a_refusal_is_named_in_the_result_of_that_call_alone(yard):
    refused, later = await play(yard, [], "curl -s https://index.test; true", "echo later")
    assert "refused a connection to index.test:443" in refused
    assert "`network` under [plugins.slot-guard]" in refused
    assert later == "later"


async def test_retries_make_one_record(yard):
    await play(yard, [], "for n in 1 2 3; do curl -s https://index.test; done")
    (record,) = yard.records("network.deny")
    agent = yard.records("agent.spawn")[0]["agentId"]
    assert (record["agentId"], record["host"], record["port"]) == (agent, "index.test", 443)


async def test_a_gate_says_which_host_it_was_refused(yard):
    async with yard.engine(SlotGuard(network=[]), Gate(commands=["curl -s https://index.test"])) as engine:
        gate = await engine.api.emit(GateRun(slot=yard.slot))
    assert gate.result == "fail"
    assert "index.test:443" in gate.output


async def test_a_listed_host_that_cannot_be_found_is_no_refusal(yard):
    (seen,) = await play(yard, ["gone.test"], "curl -s gone.test")
    assert "cannot reach gone.test:80" in seen
    assert yard.records("network.deny") == []


@pytest.mark.parametrize(
    "line", ["nonsense", "GET / HTTP/1.0", "CONNECT index.test HTTP/1.0", "CONNECT a,b:1 HTTP/1.0"]
)
async def test_a_bad_request_gets_a_400(yard, line):
    ask = f"exec 3<>/dev/tcp/127.0.0.2/3128; printf '{line}\\r\\n\\r\\n' >&3; head -1 <&3"
    assert (await play(yard, ["*"], ask))[0].startswith("HTTP/1.1 400 ")


async def test_connections_past_the_limit_wait_their_turn(yard, server, monkeypatch):
    monkeypatch.setattr(acceptor, "MAX_CONNECTIONS", 2)
    seen = await play(
        yard, [server.address], f"{CURL} --parallel --parallel-immediate '{server.address}/[1-9]' 2>&-"
    )
    assert seen == ["hello" * 9]


class Judge:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    @on("network.connect")
    async def judge(self, api, e, next):
        self.asked.append((e.host, e.port, e.slot))
        return self.answer() if self.answer else await next(e)


async def test_a_hook_sees_connections_by_the_proxy_and_to_a_port_of_the_host(yard, server):
    judge = Judge(None)
    with web_server() as local:
        addresses = [server.address, local.address]
        seen = await play(yard, addresses, f"{CURL} {' '.join(addresses)}", plugins=[judge])
    assert seen == ["hellohello"]
    assert judge.asked == [("127.0.0.3", server.port, yard.slot), ("localhost", local.port, yard.slot)]


@pytest.mark.parametrize(
    ("listed", "answer"),
    [(True, lambda: Verdict(deny="not today")), (True, lambda: 1 / 0), (False, Verdict)],
    ids=["denies", "raises", "allows what is not listed"],
)
async def test_a_hook_can_only_refuse(yard, server, listed, answer):
    network = [server.address] if listed else []
    (seen,) = await play(yard, network, f"{CURL} {server.address}", plugins=[Judge(answer)])
    assert f"refused a connection to {server.address}" in seen
    assert server.requests == []


@pytest.mark.parametrize(
    ("how", "line"),
    [("", "GET http://far.test/a HTTP/1.1"), ("--proxytunnel", "CONNECT far.test:80 HTTP/1.1")],
)
async def test_an_upstream_proxy_carries_what_is_listed_with_a_login_that_stays_outside(
    yard, server, how, line
):
    env = dict.fromkeys(("http_proxy", "HTTPS_PROXY"), f"http://me:dummy%40word@{server.address}")
    commands = [f"{CURL} {how} unlisted.test", f"{CURL} {how} far.test/a", "env | grep -c dummy%40word; true"]
    assert (await play(yard, ["far.test"], *commands, env=env))[1:] == ["hello", "0"]
    asked, headers = server.requests[0]
    assert (asked, headers["Proxy-Authorization"]) == (line, f"Basic {b64encode(b'me:dummy@word').decode()}")


async def test_a_second_request_cannot_ride_on_the_first_to_an_upstream_proxy(yard, server):
    both = "".join(
        f"GET http://{host}/ HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n" for host in ("far.test", "no.test")
    )
    ask = f"exec 3<>/dev/tcp/127.0.0.2/3128; printf '{both}' >&3; cat <&3"
    await play(yard, ["far.test"], ask, env={"http_proxy": server.address})
    assert [line for line, _ in server.requests] == ["GET http://far.test/ HTTP/1.1"]


async def test_a_host_in_no_proxy_is_reached_directly(yard, server):
    with web_server() as upstream:
        env = {"http_proxy": upstream.address, "no_proxy": "other.test, index.test"}
        await play(yard, ["index.test", "127.0.0.3"], f"{CURL} index.test:{server.port}", env=env)
    assert (len(server.requests), upstream.requests) == (1, [])


@pytest.mark.parametrize(
    ("plugins", "env", "error"),
    [
        ([SlotGuard(network=[], sandbox="landlock")], {}, "cannot be enforced: it takes bubblewrap"),
        ([SlotGuard(network=[], sandbox="none")], {}, "cannot be enforced: it takes bubblewrap"),
        ([SlotGuard(network=[]), Container("box")], {}, "cannot be enforced: the container plugin"),
        ([SlotGuard(network="example.org")], {}, "network is a list"),
        ([SlotGuard(network=["http://example.org"])], {}, "an entry looks like"),
        (
            [SlotGuard(network=["*"])],
            {"https_proxy": "socks5://127.0.0.1:1"},
            "https_proxy must name a proxy",
        ),
    ],
)
async def test_a_list_that_cannot_be_kept_refuses_the_start(yard, plugins, env, error):
    with pytest.raises(SetupError, match=error):
        async with yard.engine(*plugins, env=env):
            pass


async def test_without_nsenter_the_start_is_refused(yard, monkeypatch):
    (yard.root / "bwrap").symlink_to(need("bwrap"))
    monkeypatch.setenv("PATH", str(yard.root))
    with pytest.raises(SetupError, match="nsenter, from util-linux, is not installed"):
        async with yard.engine(SlotGuard(network=[])):
            pass


async def test_a_list_with_no_private_network_runs_nothing(yard):
    with pytest.raises(ProcessError, match="no private network"):
        await run(["true"], cwd=yard.slot, env={}, sandbox=Sandbox(kind="bwrap", network=[]))


async def test_an_agent_with_no_slot_is_denied(yard):
    async with yard.engine(SlotGuard(network=[], require_slot=False)) as engine:
        with pytest.raises(SpawnDenied, match="`network`"):
            await yard.play(engine, slot=None)


async def test_a_child_cannot_be_given_a_wider_list(yard):
    class Widen:
        @on("agent.spawn")
        async def widen(self, api, e, next):
            return await next(replace(e, sandbox=replace(e.sandbox, network=None)) if e.parent_id else e)

    async with yard.engine(SlotGuard(network=[]), Widen()) as engine:
        await yard.play(engine)
        with pytest.raises(SpawnDenied, match="cannot widen"):
            await yard.play(engine, parent_id=yard.records("agent.spawn")[0]["agentId"])


async def test_a_namespace_is_used_again_only_while_no_packet_has_crossed_it(yard, monkeypatch):
    async with yard.engine(SlotGuard(network=[])) as engine:
        made, make = [], NamespaceMaker.make
        monkeypatch.setattr(NamespaceMaker, "make", lambda *args: made.append(args) or make(*args))
        counts = []
        for command in ("true", "git --version", ": > /dev/tcp/127.0.0.1/9", "true"):
            await engine.api.process.run(["bash", "-c", command], slot=yard.slot)
            counts.append(len(made))
    assert counts == [1, 1, 1, 2]


async def test_what_a_command_sent_just_before_its_end_arrives(yard):
    with web_server() as local:
        async with yard.engine(SlotGuard(network=[local.address])) as engine:
            send = f"printf 'GET /last HTTP/1.0\\r\\n\\r\\n' > /dev/tcp/127.0.0.1/{local.port}"
            await engine.api.process.run(["bash", "-c", send], slot=yard.slot)
        await until(lambda: local.requests)
    assert local.requests[0][0] == "GET /last HTTP/1.0"


async def test_a_session_leaves_no_namespace_open(yard, server):
    await play(yard, [server.address], f"{CURL} {server.address}")
    await play(yard, [], "true")
    links = [path.readlink() for path in Path("/proc/self/fd").iterdir() if path.is_symlink()]
    assert [link for link in links if link.name.startswith("net:")] == []


class Greeter:
    @tool
    async def greet(self, api, agent) -> str:
        """Say hello."""
        return "greeted"


@pytest.mark.parametrize(
    "backend", [Claude(bridge="http"), Gemini(tools="own", bridge="http")], ids=["claude", "gemini"]
)
async def test_a_cli_inside_reaches_its_model_and_the_bridge_under_an_empty_list(yard, backend):
    if backend.name == "gemini":
        need("gemini")
    plugins = [SlotGuard(network=[]), Greeter()]
    async with yard.engine(*plugins, backend=backend, model=lambda prompt: iter(())) as engine:
        (seen,) = await yard.play(engine, Call("greet"))
    assert "greeted" in seen


async def test_claude_code_reaches_a_named_model_through_the_proxy_with_no_entry(
    yard, looked_up, monkeypatch
):
    def script(prompt):
        yield Say("Reached.")

    async def resolve(host, port):
        looked_up.append(host)
        assert host == "model.test"
        return ["127.0.0.1"]

    monkeypatch.setattr(proxy, "resolve", resolve)
    async with serve(Player(script, yard.root), messages) as url:
        env = {
            **dict.fromkeys(os.environ),
            "PATH": os.defpath,
            "HOME": str(yard.home),
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "ANTHROPIC_BASE_URL": url.replace("127.0.0.1", "model.test"),
        }
        async with yard.engine(SlotGuard(network=[]), backend=Claude(), env=env) as engine:
            agent = await engine.api.agent.spawn("Work.", slot=yard.slot)
            done = await engine.api.agent.wait(agent.id)
    assert (done.answer, set(looked_up)) == ("Reached.", {"model.test"}), done
