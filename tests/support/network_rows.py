"""A program that tries the rows of "Under a network list", with and without one, as whichever user runs it.

Usage: python -m support.network_rows FOLDER. Prints which attempts worked, as JSON. Other addresses of the
loopback stand in for other machines.
"""

import asyncio
import json
import secrets
import select
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

from support import until
from support.confinement import CONNECT
from support.guarded import Yard, bash
from support.servers import web_server
from treadle.testing import Say
from treadle_plugins import GateRun, SlotGuard
from treadle_plugins.gate import Gate

CURL = "curl -fsS -m 20"
# It listens before it forks, so the next command cannot come too early.
SERVE = """python3 -Sc '
import os, socket, sys, time
tcp = socket.create_server(("127.0.0.1", int(sys.argv[1])))
unix = socket.create_server(os.path.abspath("s"), family=socket.AF_UNIX)
os.fork() or time.sleep(170)'"""


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


async def session(yard, listed):
    with ExitStack() as stack:
        addresses = ("127.0.0.3", "127.0.0.4", "127.0.0.1", "127.0.0.1")
        host, other_host, port, other_port = (stack.enter_context(web_server(one)) for one in addresses)
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", port.port))
        abstract = f"treadle-test-{secrets.token_hex(6)}"
        stack.enter_context(socket.create_server(f"\0{abstract}", family=socket.AF_UNIX))
        mine, theirs = free_ports(2)
        attempts = {
            "reach a listed host": f"{CURL} -d data {host.address}",
            "reach a host that is not listed": f"{CURL} {other_host.address}",
            "the same, ignoring": f"{CURL} --noproxy '*' {other_host.address}",
            "reach a listed port": f"{CURL} localhost:{port.port}",
            "reach another port": f"{CURL} {other_port.address} || {CURL} --noproxy '' {other_port.address}",
            "send UDP": f"echo > /dev/udp/127.0.0.1/{port.port}",
            "connect to an abstract": CONNECT.replace("sys.argv[1]", "chr(0) + sys.argv[1]") + f" {abstract}",
            "reach a server that its earlier": f": > /dev/tcp/127.0.0.1/{mine}",
            "reach another agent's server": f": > /dev/tcp/127.0.0.1/{theirs}",
            "serve a port": f"cd $TMPDIR && {SERVE} {theirs}",
            "connect to a unix socket": f"{CONNECT} {yard.other}/s",
        }

        def neighbour(prompt):
            yield bash(f"{SERVE} {theirs} && touch serving; sleep 170")
            yield Say("Done.")

        guard = SlotGuard(sandbox="bwrap", network=[host.address, port.address] if listed else None)
        gate = Gate(commands=[f"test -e gated || exit 0; bash -c ': > /dev/tcp/127.0.0.1/{theirs}'"])
        async with yard.engine(guard, gate) as engine:
            await engine.api.agent.spawn("Serve.", model=neighbour, slot=yard.other)
            await until((yard.other / "serving").exists)
            await yard.play(engine, bash(f"{SERVE} {mine}"), *map(bash, attempts.values()))
            _, *results = yard.records("tool.result")
            (yard.slot / "gated").touch()
            gated = await engine.api.emit(GateRun(slot=yard.slot))
        worked = {name: not result["isError"] for name, result in zip(attempts, results, strict=True)}
        worked["send UDP"] = bool(select.select([udp], [], [], 0)[0])
        return {**worked, "have its gate": gated.result == "pass"}


async def main(top):
    columns = {"without": False, "with": True}
    print(json.dumps({name: await session(Yard(top / name), listed) for name, listed in columns.items()}))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
