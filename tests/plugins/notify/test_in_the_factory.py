"""Notices from a real loop."""

import json
import os

import anyio
import pytest

from support import records, until
from support.command import environment
from support.engines import engine_in, hook
from support.factory import Shop
from support.factory_agent import work
from support.receivers import HANG
from treadle import SetupError
from treadle.testing import Call
from treadle_plugins import Approve, FactoryReady, Notify, SecretList, SlotGuard
from treadle_plugins.factory.store.home import locked


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


async def test_a_command_given_with_no_loop_is_told_of_despite_a_kill_and_a_503(shop, server):
    shop.configure(backoff=0.05)
    with (shop.repo / "treadle.toml").open("a") as settings:
        settings.write(f"[plugins.notify]\nwebhook = {json.dumps(server.url)}\ntimeout = 300\n")
    await shop.person.pause()
    server.answers = [HANG, 503]
    with shop.worker():  # It is killed on the way out.
        await until(lambda: server.requests, timeout=180)

    done = await anyio.to_thread.run_sync(shop.treadle, "factory", "--until-idle")

    assert done.returncode == 0, done.stderr
    assert [request.status for request in server.requests][:3] == [HANG, 503, 200]
    assert {(notice["kind"], notice["by"]) for notice in server.notices} == {("pause", "keeper")}
    assert "sesame" not in shop.output + done.stdout + done.stderr + str(shop.records())


async def test_each_way_to_need_a_person_is_told_while_a_dead_webhook_holds_no_task(shop, server):
    shop.write({"base.txt": "edited by a person\n"})
    shop.add(
        parks="echo BROKEN > file", lands="touch new", overlaps="echo mine > base.txt", asks="touch risky"
    )
    plugins = [
        Notify(webhook=server.url, landed=True, interval=0, timeout=300),
        Approve(tools=["Bash"], patterns=["risky"]),
    ]
    server.answers = [HANG]
    async with shop.running(work, *plugins, attempts=1, slots=4, backoff=0.05):
        await until(lambda: server.requests and shop.states()["lands"] == "merged", timeout=180)
        server.closing.set()
        await until(lambda: len({notice["task"] for notice in server.notices}) == 4, timeout=180)

    told = {n["task"]: (n["kind"], n["state"], n["cause"]) for n in server.notices}
    assert told == {
        "parks": ("needs-person", "parked", "ended"),
        "lands": ("landed", "merged", ""),
        "overlaps": ("needs-person", "merging", "overlap"),
        "asks": ("needs-person", "working", "call"),
    }


def test_a_loop_that_cannot_start_is_told_of_once(shop, server):
    shop.configure(remote="../nowhere")
    with (shop.repo / "treadle.toml").open("a") as settings:
        settings.write(f"[plugins.notify]\nwebhook = {json.dumps(server.url)}\ntimeout = 300\n")
    with shop.database() as database, locked(database.home.lock_file):
        assert (shop.treadle("factory", "--until-idle").returncode, server.requests) == (2, [])
    assert [shop.treadle("factory", "--until-idle").returncode for _ in range(2)] == [2, 2]
    (notice,) = server.notices
    assert (notice["kind"], notice["cause"]) == ("hold", "stopped")
    assert "cannot find a commit" in notice["reason"]


async def test_a_url_that_is_committed_is_named_to_the_operator(tmp_path, server):
    shop = Shop(tmp_path, {"treadle.toml": f'[plugins.notify]\nwebhook = "{server.url}"\n'})
    async with engine_in(shop.repo, Notify(webhook=server.url), env=shop.env) as engine:
        await engine.api.emit(FactoryReady(backoff=1))
    assert "every agent can read it" in records(shop.repo, "note")[0]["text"]


@pytest.mark.parametrize("guard_is_outer", [True, False])
async def test_neither_an_agent_nor_a_gate_can_read_a_url(tmp_path, server, guard_is_outer):
    (slot := tmp_path / "slot").mkdir()
    (settings := tmp_path / "treadle.toml").write_text(f'webhook = "{server.url}"')
    command, read = f"env; cat {tmp_path}/*.toml", []

    def script(prompt):
        read.append((yield Call("Bash", command=command)))
        read.append((yield Call("Read", file_path=str(settings))))
        read.append((yield Call("Grep", pattern="webhook", path=str(tmp_path), output_mode="content")))

    plugins = [SlotGuard(), Notify(webhook=server.url, apprise="json://${PAGER_AT}/")]
    env = dict.fromkeys(os.environ) | environment(
        tmp_path, PAGER_AT=f"{server.address}/sesame", PLAIN="visible"
    )
    order = 1 if guard_is_outer else -1
    async with engine_in(tmp_path, *plugins[::order], model=script, env=env) as engine:
        await engine.api.agent.wait((await engine.api.agent.spawn("Look.", slot=slot)).id)
        read.append((await engine.api.process.run(["sh", "-c", command], slot=slot)).stdout)
    assert len(read) == 4 and "visible" in read[0] and "visible" in read[3]
    assert "sesame" not in "".join(read)


async def test_the_guard_does_not_start_if_a_plugin_fails_to_name_its_secrets(tmp_path):
    @hook(SecretList, "vault")
    async def fail(api, e, next):
        raise OSError("locked")

    with pytest.raises(SetupError, match=r"secret\.list hook failed in vault"):
        async with engine_in(tmp_path, SlotGuard(), fail):
            pass
