"""A program that runs a factory in which one agent serves a fixed port, while another breaks the page.

The gate reuses a running server. Usage: python -m support.broken_page shared|own FOLDER, by the loopback that
the slots get. Prints what the agents' gates said and what the target has, as JSON.
"""

import json
import socket
import sys
from pathlib import Path

import anyio

from support import until
from support.factory import Shop, wait_for
from treadle.testing import Call
from treadle_plugins import Gate, SlotGuard

SERVE = "python3 -m http.server -b 127.0.0.1 $PORT > /dev/null 2>&1 & until $GET; do sleep 0.05; done"
CHECK = f"$GET || {{ {SERVE}; }}; $GET | grep fine"


def script(prompt):
    yield Call("Bash", command=prompt.splitlines()[0])


async def main(loopback, top):
    shop, serving = Shop(Path(top), {"page": "fine\n"}), Path(top, "shared/serving")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    shop.add(serve=f"{SERVE}; touch {serving}; sleep 170", spoil=f"{wait_for(serving)}; echo broken > page")
    network = {"shared": None, "own": []}[loopback]
    options = {
        "guard": SlotGuard(sandbox="bwrap", network=network, writable=[serving.parent]),
        "gate": Gate(commands=[CHECK], max_blocks=0),
        "env": {"PORT": str(port), "GET": f"curl -fs http://127.0.0.1:{port}/page"},
    }
    async with shop.running(script, slots=2, **options):
        await until(lambda: shop.states()["spoil"] in ("merged", "parked"))
    gates = {gate["result"] for gate in shop.records("gate-end") if gate["agentId"]}
    print(json.dumps({"gates": sorted(gates), "page": shop.git("show", "main:page")}))


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
