"""One agent serves a fixed port, while another breaks the page and its gate reuses a running server."""

import socket

import pytest

from support import need, until
from support.factory import Shop, wait_for
from treadle.testing import Call
from treadle_plugins import Gate, SlotGuard

SERVE = "python3 -m http.server -b 127.0.0.1 $PORT > /dev/null 2>&1 & until $GET; do sleep 0.05; done"
CHECK = f"$GET || {{ {SERVE}; }}; $GET | grep fine"


@pytest.mark.parametrize(("network", "lands"), [(None, True), ([], False)])
async def test_a_broken_page_lands_only_while_the_loopback_is_shared(tmp_path, network, lands):
    need("curl")
    shop = Shop(tmp_path, {"page": "fine\n"})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serving = tmp_path / "shared/serving"
    shop.add(
        serve=f"{SERVE}; touch {serving}; sleep 170",
        spoil=f"{wait_for(serving)}; echo broken > page",
    )

    def script(prompt):
        yield Call("Bash", command=prompt.splitlines()[0])

    options = {
        "guard": SlotGuard(sandbox="bwrap", network=network, writable=[serving.parent]),
        "gate": Gate(commands=[CHECK], max_blocks=0),
        "env": {"PORT": str(port), "GET": f"curl -fs http://127.0.0.1:{port}/page"},
    }
    async with shop.running(script, slots=2, **options):
        await until(lambda: shop.states()["spoil"] in ("merged", "parked"))
    agents_gates = {gate["result"] for gate in shop.records("gate-end") if gate["agentId"]}
    assert agents_gates == {"pass" if lands else "fail"}
    assert shop.git("show", "main:page") == ("broken" if lands else "fine")


async def test_a_task_is_set_up_saved_and_landed_under_an_empty_list(shop):
    shop.add(one="echo one > one.txt")
    await shop.drain(guard=SlotGuard(network=[]), setup=["git status"])
    assert "one.txt" in shop.files()
