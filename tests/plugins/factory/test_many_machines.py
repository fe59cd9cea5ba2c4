"""Two workers, each in a clone of its own, on a real PostgreSQL and a bare remote."""

import signal

import anyio
import psycopg
import pytest

from support import until
from support.factory import Shop, wait_for
from treadle import SetupError
from treadle.testing import FakeClock
from treadle_plugins.factory.worker.landings import TURN_OF_OTHERS


@pytest.fixture
def shops(shop, postgres):
    shop.git("clone", "-q", "--bare", ".", shop.root / "remote.git")
    shops = [Shop(shop.root / name, clone=shop.root / "remote.git") for name in "ab"]
    for one in shops:
        one.configure("! grep -s BROKEN task", database=postgres.url, remote="origin", takeover=3)
    return shops


async def test_a_live_worker_finishes_the_queue_of_one_killed_for_good(shop, shops, postgres):
    (a, b), go = shops, shop.root / "go"
    names = [f"t{n}" for n in range(6)]
    a.add(**{name: f"{wait_for(go)}; touch {name}" for name in names})

    with a.worker() as doomed, b.worker("--until-idle") as survivor:
        await until(lambda: all(len(one.records("tool.call")) >= 2 for one in shops))
        doomed.kill()
        postgres.control("restart", "-m", "fast")
        go.touch()
        assert survivor.wait(150) == 0, b.output

    assert sorted(b.landed(shop.root / "remote.git")) == names
    assert {(task["state"], task["attempts"]) for task in b.tasks().values()} == {("merged", 1)}
    assert {r["worker"] for r in b.records("takeover")} == {a.records("task-start")[0]["worker"]}
    assert not b.leftovers()


async def test_a_frozen_worker_that_wakes_beside_its_replacement_lands_nothing_twice(shop, shops):
    (a, b), go = shops, shop.root / "go"
    # The gate fails it once, so it is saved, and shared through the remote, before the worker freezes.
    a.add(
        task=f"if [ -e task ]; then echo second > task; {wait_for(go)}; else echo BROKEN | tee task saved; fi"
    )

    with a.worker() as frozen:
        await until(lambda: len(a.records("tool.call")) == 2)
        frozen.send_signal(signal.SIGSTOP)
        with b.worker("--until-idle") as replacement:
            await until(lambda: b.records("tool.call"))
            go.touch()
            frozen.send_signal(signal.SIGCONT)
            assert replacement.wait(150) == 0, b.output
        await until(lambda: not a.leftovers(while_running=True))
        frozen.terminate()
        assert frozen.wait(60) == 0, a.output

    remote = shop.root / "remote.git"
    assert b.landed(remote) == ["task"]
    assert b.git("show", "main:task", "main:saved", cwd=remote) == "second\nBROKEN"


async def test_a_message_reaches_an_agent_on_the_other_worker_and_an_approval_crosses_too(shop, shops):
    (a, b), go = shops, shop.root / "go"
    a.add(task=f"{wait_for(go)}; touch task", fields={"review": True})

    with a.worker():
        await until(lambda: a.records("tool.call"))
        with b.worker():
            await until(lambda: b.records("target"))
            assert b.treadle("task", "send", "task", "Use tabs.").returncode == 0
            await until(lambda: a.records("session.send"))
            go.touch()
            await until(lambda: b.states()["task"] == "review")
        assert "b/task" in b.treadle("task", "diff", "task").stdout
        assert b.treadle("task", "approve", "task").returncode == 0
        await until(lambda: b.states()["task"] == "merged")

    (agent,), (sent,) = a.records("agent.spawn"), a.records("session.send")
    assert (sent["agentId"], sent["text"]) == (agent["agentId"], "The operator says: Use tabs.")
    assert not b.records("agent.spawn")
    await b.person.gc()
    assert b.git("for-each-ref", "refs/treadle", cwd=shop.root / "remote.git") == ""


async def test_a_database_that_goes_away_during_the_start_is_waited_for(shops, postgres, capfd):
    a, _ = shops
    a.add(task="touch task")
    postgres.control("stop", "-m", "fast")
    try:
        async with a.running(database=postgres.url, remote="origin"):
            assert "cannot use the factory's database, postgresql://" in capfd.readouterr().err
            await anyio.sleep(1)
            postgres.control("start")
            await until(lambda: a.states()["task"] == "merged")
    finally:
        postgres.control("restart", "-m", "fast")


async def test_after_an_outage_of_the_database_no_worker_takes_a_live_one_for_dead(shop, shops, postgres):
    (a, b), go = shops, shop.root / "go"
    for one in shops:
        one.configure("true", database=postgres.url, remote="origin", takeover=6, slots=1)
    a.add(one=f"{wait_for(go)}; touch one", two=f"{wait_for(go)}; touch two")

    with a.worker("--until-idle") as first, b.worker("--until-idle") as second:
        await until(lambda: a.records("tool.call") and b.records("tool.call"))
        postgres.control("stop", "-m", "fast")
        await anyio.sleep(7)
        postgres.control("start")
        go.touch()
        assert (first.wait(150), second.wait(150)) == (0, 0), a.output + b.output

    assert not a.records("takeover") + b.records("takeover")


async def test_a_worker_that_cannot_land_leaves_the_queue_to_others_for_a_while(shop, shops, postgres):
    (a, _), clock, tries = shops, FakeClock(), shop.root / "tries"
    a.add(first="touch first", second="touch second", fields={"review": True})
    options = {"database": postgres.url, "remote": "origin", "clock": clock}

    async with a.running(message_command=f"echo >> {tries}; exit 127; :", **options) as factory:
        await until(lambda: set(a.states().values()) == {"review"})
        await a.person.approve(["first"])
        await until(lambda: tries.exists() and not factory._loop.jobs.running)
        await a.person.approve(["second"])
        outlook = await factory._loop.tick()
        assert (outlook.awaits_job, outlook.is_idle, tries.read_text()) == (False, False, "\n")

        await clock.advance(TURN_OF_OTHERS)
        await until(lambda: tries.read_text() != "\n")


async def test_a_database_with_no_encoding_takes_any_text(shops, postgres):
    with psycopg.connect(postgres.url, autocommit=True) as db:
        db.execute("CREATE DATABASE plain ENCODING 'SQL_ASCII' TEMPLATE template0")
    a, _ = shops
    a.configure(database=postgres.url.removesuffix("postgres") + "plain", remote="origin")
    a.add(task="touch task # café")
    assert a.treadle("factory", "--until-idle").returncode == 0
    assert (a.tasks()["task"]["text"], a.states()) == ("touch task # café", {"task": "merged"})


async def test_a_second_loop_on_postgresql_in_one_process_is_refused(shops, postgres):
    (a, b), options = shops, {"database": postgres.url, "remote": "origin"}
    a.add(first="touch first")
    async with a.running(**options):
        await until(lambda: a.records("agent.spawn"))
        with pytest.raises(SetupError, match="one factory loop at a time"):
            await b.drain(**options)


async def test_gc_deletes_the_jobs_that_have_gone_through_a_queue(shops, postgres):
    a, _ = shops
    a.add(task="touch task")
    await a.drain(database=postgres.url, remote="origin")
    assert (await a.person.gc()).jobs > 0
    assert (await a.person.gc()).jobs == 0
