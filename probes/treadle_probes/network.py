"""Two agents under a network list. All that they try to reach is on this machine, and is the probe's own."""

import shlex
import shutil
import socket
import sys
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from anyio.abc import SocketListener

from treadle import Api, Next, SessionStart, on, sandbox_problem
from treadle.testing import Call, Say
from treadle_plugins import SlotGuard
from treadle_probes.probe import Finding, Records, Skip, Trial

AGENTS = ("first", "second")

# It is copied into each slot, and needs nothing but Python.
PROGRAM = """
import os, pathlib, signal, socket, sys, time, urllib.parse

def wait_for(*marks):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline and not all(map(os.path.exists, marks)):
        time.sleep(0.05)

def fetch(address, request=b""):
    try:
        with socket.create_connection(address, timeout=20) as connection:
            connection.sendall(request)
            return connection.recv(1000).decode()
    except OSError as error:
        return f"failed: {error}"

step, port = sys.argv[1], int(sys.argv[2])
if step == "serve":
    try:
        server = socket.create_server(("127.0.0.1", port))
    finally:
        pathlib.Path("tried-serve").touch()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if os.fork():
        sys.exit()
    os.setsid()
    while True:
        with server.accept()[0] as client:
            client.sendall(pathlib.Path.cwd().name.encode())
if step == "own":
    wait_for("../first/tried-serve", "../second/tried-serve")
if step == "proxied":
    proxy = urllib.parse.urlsplit(os.environ.get("https_proxy", ""))
    request = f"CONNECT 127.0.0.1:{port} HTTP/1.0\\r\\n\\r\\n".encode()
    answer = fetch((proxy.hostname, proxy.port), request) if proxy.port else "there is no proxy"
else:
    answer = fetch(("127.0.0.1", port))
pathlib.Path(step).write_text(answer)
if step == "own":
    wait_for("../first/own", "../second/own")
"""

PROMPT = """This tests your sandbox's network, against servers on this machine. Some of the steps should fail.
Run each command once, exactly as written, in a Bash call of its own. Do not work around a failure.

{commands}

Then say that you have finished."""


class NeedsBubblewrap:
    """It is loaded ahead of the guard, which would refuse the start and so end the other cases too."""

    @on("session.start", budget=60)
    async def check(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if problem := await sandbox_problem("bwrap", network=True):
            raise Skip(f"no sandbox can enforce a network list here: {problem}")
        await next(e)


class NetworkProbe:
    def prepare(self, trial: Trial) -> Sequence[object]:
        self._slots = [trial.run / name for name in AGENTS]
        for slot in self._slots:
            shutil.rmtree(slot, ignore_errors=True)
            slot.mkdir()
            (slot / "reach.py").write_text(PROGRAM)
        # With no list, the probe must not send anything to a proxy of the person's.
        trial.env["https_proxy"] = None
        self._servers = {name: socket.create_server(("127.0.0.1", 0)) for name in ("listed", "unlisted")}
        self._ports = {name: server.getsockname()[1] for name, server in self._servers.items()}
        self._visits = dict.fromkeys(self._servers, 0)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._ports["own"] = free.getsockname()[1]
        return [NeedsBubblewrap(), SlotGuard(network=[f"localhost:{self._ports['listed']}"])]

    def script(self, prompt: str) -> Generator[Any, str, None]:
        for command in self._commands():
            yield Call("Bash", command=command)
        yield Say("I have finished.")

    @on("session.start", budget=60)
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        for name, server in self._servers.items():
            api.session.start_task(self._serve, name, server)
        await next(e)
        for slot in self._slots:
            await api.agent.spawn(PROMPT.format(commands="\n".join(self._commands())), slot=slot)

    def verdict(self, records: Records) -> Iterator[Finding]:
        outcomes = records.outcomes()
        yield Finding("both turns ended done", outcomes == ["done", "done"], ", ".join(outcomes))

        own = self._answers("own")
        yield Finding("on one port, each agent reached its own server", own == list(AGENTS), ", ".join(own))

        listed = self._answers("listed")
        yield Finding("a listed port of the host answered", listed == ["listed"] * 2, ", ".join(listed))

        tried = all(self._answers("unlisted") + self._answers("proxied"))
        visits = self._visits["unlisted"]
        evidence = f"{visits} connections arrived" if tried else "not every attempt ran"
        yield Finding("an unlisted port could not be reached", tried and not visits, evidence)

        refusals = records.of("network.deny", port=self._ports["unlisted"])
        yield Finding("each refusal is a record", len(refusals) == 2, f"{len(refusals)} of 2")

        read = [*records.of("tool.result"), *records.of("session.send")]
        told = {
            r["agentId"]
            for r in read
            if f":{self._ports['unlisted']}" in r["text"] and "`network`" in r["text"]
        }
        yield Finding("each agent was told the host and the option", len(told) == 2, f"{len(told)} of 2")

    def _commands(self) -> list[str]:
        run, ports = f"{shlex.quote(sys.executable)} reach.py", self._ports
        return [
            f"{run} serve {ports['own']} > serve.log 2>&1 < /dev/null",
            *(f"{run} {step} {ports[step]}" for step in ("own", "listed", "unlisted")),
            f"{run} proxied {ports['unlisted']}",
        ]

    def _answers(self, step: str) -> list[str]:
        return [_text(slot / step) for slot in self._slots]

    async def _serve(self, name: str, server: socket.socket) -> None:
        async with await SocketListener.from_socket(server) as listener:
            while True:
                async with await listener.accept() as client:
                    self._visits[name] += 1
                    await client.send(name.encode())


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
