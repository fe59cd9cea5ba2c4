"""Plugins read the log's records as they are written."""

import threading

import anyio
import pytest

from support import records, until
from support.engines import engine_in, hook, one_turn
from treadle._engine import subscriptions


def subscriber(fn, *checks, name="reader"):
    @hook("session.start", name)
    async def start(api, e, next):
        api.subscribe(fn, *checks)
        await next(e)

    return start


def collector():
    heard = []

    async def hear(record):
        heard.append(record)

    return hear, heard


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(subscriptions, "PATIENCE", 60)


async def test_a_subscriber_gets_what_the_file_gets_up_to_the_last_record(tmp_path):
    hear, heard = collector()
    await one_turn(tmp_path, subscriber(hear))
    assert heard == records(tmp_path)[1:] and heard[-1]["check"] == "engine.end"


async def test_a_plain_function_gets_the_records_that_its_globs_name(tmp_path):
    heard = []
    await one_turn(tmp_path, subscriber(heard.append, "turn.s*", "agent.spawn"))
    assert [record["check"] for record in heard] == ["agent.spawn", "turn.start", "turn.step"]


async def test_secrets_are_masked_first(tmp_path):
    hear, heard = collector()
    async with engine_in(tmp_path, subscriber(hear, "seen")) as engine:
        engine.api.redact("hunter22")
        engine.api.observe("seen", deep={"text": ["it is hunter22"]})
    assert heard[0]["deep"] == {"text": ["it is [redacted]"]}


async def test_what_the_operator_is_told_is_masked_too(tmp_path, capsys):
    async with engine_in(tmp_path) as engine:
        engine.api.redact("hunter22")
        engine.api.session.tell("It is hunter22.")
    assert capsys.readouterr().err == "treadle: It is [redacted].\n"


async def test_one_subscriber_cannot_change_what_another_reads(tmp_path):
    async def vandal(record):
        record.clear()

    hear, heard = collector()
    await one_turn(tmp_path, subscriber(vandal, name="vandal"), subscriber(hear))
    assert heard == records(tmp_path)[1:]


@pytest.mark.parametrize("blocks", [False, True])
async def test_a_stuck_subscriber_holds_nobody_up(tmp_path, monkeypatch, blocks):
    monkeypatch.setattr(subscriptions, "PATIENCE", 0.01)
    released, (hear, heard) = threading.Event(), collector()

    async def never(record):
        await anyio.sleep_forever()

    def block(record):
        threads.append(threading.current_thread())
        released.wait()

    stuck, threads = subscriber(block if blocks else never, name="stuck"), []
    try:
        async with engine_in(tmp_path, stuck, subscriber(hear, "turn.complete")) as engine:
            await engine.api.agent.spawn("go")
            await until(lambda: heard and (threads or not blocks))
    finally:
        released.set()
    assert all(thread.daemon for thread in threads), "it would keep the process from exiting"
    assert "before the plugin stuck had read" in records(tmp_path, "note")[0]["text"]


async def test_a_subscriber_that_falls_far_behind_misses_records_and_the_operator_is_told(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(subscriptions, "MAX_BACKLOG", 2500)
    hear, heard = collector()
    async with engine_in(tmp_path, subscriber(hear, "big")) as engine:
        for number in range(10):
            engine.api.observe("big", number=number, text="x" * 1000)
        await until(lambda: len(heard) == 3)
        engine.api.observe("big", number=10)
    assert [record["number"] for record in heard] == [0, 1, 2, 10]
    assert "reader is too far behind" in records(tmp_path, "note")[0]["text"]


async def test_broken_subscribers_are_named_once_for_each_record(tmp_path):
    async def broken(record):
        raise KeyError("oops")

    both = [subscriber(broken, "seen", "subscriber.*", name=name) for name in ("one", "two")]
    async with engine_in(tmp_path, *both) as engine:
        engine.api.observe("seen")
        engine.api.observe("seen")
    assert sorted(r["source"] for r in records(tmp_path, "subscriber.error")) == ["one", "one", "two", "two"]


@pytest.mark.parametrize("in_thread", [False, True])
async def test_a_subscriber_does_not_hear_its_own_records_but_others_do(tmp_path, in_thread):
    hear, heard = collector()
    async with engine_in(tmp_path, subscriber(hear, "echo")) as engine:

        def echo(record):
            engine.api.observe("echo")

        async def echo_on_the_loop(record):
            echo(record)

        engine.api.subscribe(echo if in_thread else echo_on_the_loop, "echo")
        engine.api.observe("echo")
    assert len(heard) == len(records(tmp_path, "echo")) == 2


async def test_a_cancelled_subscription_gets_no_more(tmp_path):
    hear, heard = collector()
    async with engine_in(tmp_path) as engine:
        subscription = engine.api.subscribe(hear)
        engine.api.observe("first")
        await until(lambda: heard)
        engine.api.observe("second")
        subscription.cancel()
    assert [record["check"] for record in heard] == ["first"]


@pytest.mark.parametrize("args", [("turn.step", print), (print, ["turn.step"])])
async def test_a_wrong_call_is_refused_at_once(tmp_path, args):
    async with engine_in(tmp_path) as engine:
        with pytest.raises(TypeError, match="subscribe takes"):
            engine.api.subscribe(*args)
