"""When messages go and what they say. The tests raise the factory's events, so no loop is needed."""

import json
from contextlib import asynccontextmanager

import anyio
import pytest

from support import records, until
from support.engines import engine_in
from support.receivers import HANG, closed_port
from treadle import SetupError, load_plugin
from treadle.testing import FakeClock
from treadle_plugins import FactoryHold, FactoryIdle, FactoryReady, Notify, TaskChange
from treadle_plugins.notify import plugin
from treadle_plugins.notify.message import Notice, compose

# Apprise imports a module that Python has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")
RUNNING = {}


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(plugin, "LAST_TRY", 9)


@asynccontextmanager
async def loop(folder, *, backoff=10, clock=None, env=None, timeout=60, **options):
    RUNNING[folder] = notify = Notify(timeout=timeout, **options)
    async with engine_in(folder, notify, clock=clock, env=env) as engine:
        await engine.api.emit(FactoryReady(backoff=backoff))
        yield engine.api
    assert not records(folder, "hook.error") and not records(folder, "plugin.error")


async def pause(api, reason="Paused."):
    await api.emit(FactoryHold(kind="pause", reason=reason, cause="paused"))


async def leave(api):
    await api.emit(FactoryIdle(until_idle=True))


async def time_of_try(folder, clock, number):
    """Move the clock a second at a time, but never while a try is under way."""
    while len(tries := records(folder, "notify")) < number:
        await clock.advance(1)
        await until(lambda: not any(outbox._is_sending for outbox in RUNNING[folder]._outboxes))
    return tries[number - 1]["at"][14:19]


async def test_a_failed_delivery_is_tried_again_after_the_backoff_which_doubles(tmp_path, server):
    server.answers, clock = [503, 500], FakeClock()
    async with loop(tmp_path, webhook=server.url, clock=clock) as api:
        await pause(api)
        assert [await time_of_try(tmp_path, clock, n) for n in (1, 2, 3)] == ["00:02", "00:12", "00:32"]
    assert len({request.body for request in server.requests}) == 1 and len(server.messages) == 1


async def test_a_storm_becomes_one_digest(tmp_path, server):
    clock = FakeClock()
    async with loop(tmp_path, webhook=server.url, clock=clock) as api:
        for number in range(20):
            await pause(api, f"Pause {number}.")
            await clock.advance(1)
        assert await time_of_try(tmp_path, clock, 1) == "00:21"
    (message,) = server.messages
    assert message["title"] == f"{tmp_path.name}: the factory paused 20 times"
    assert [notice["reason"] for notice in message["notices"]] == [f"Pause {n}." for n in range(20)]


async def test_a_storm_that_does_not_end_is_told_of_after_the_interval(tmp_path, server):
    clock = FakeClock()
    async with loop(tmp_path, webhook=server.url, clock=clock, interval=5) as api:
        for _ in range(5):
            await pause(api)
            await clock.advance(1)
        await until(lambda: server.messages)


async def test_messages_keep_the_interval_between_them(tmp_path, server):
    clock = FakeClock()
    async with loop(tmp_path, webhook=server.url, clock=clock) as api:
        await pause(api)
        first = await time_of_try(tmp_path, clock, 1)
        await pause(api)
        assert (first, await time_of_try(tmp_path, clock, 2)) == ("00:02", "00:32")


async def test_until_idle_waits_for_five_tries_and_the_next_run_delivers(tmp_path, server):
    server.answers = [503] * 5
    async with loop(tmp_path, webhook=server.url, backoff=0.01, clock=(clock := FakeClock())) as api:
        await pause(api)
        async with anyio.create_task_group() as group:
            group.start_soon(leave, api)
            await time_of_try(tmp_path, clock, 5)
    assert (len(server.requests), server.messages) == (5, [])

    for _ in range(2):
        async with loop(tmp_path, webhook=server.url, clock=clock) as api:
            await leave(api)
    assert [notice["kind"] for notice in server.notices] == ["pause"]


async def test_a_notice_that_was_never_tried_goes_at_the_end_of_the_session(tmp_path, server):
    async with loop(tmp_path, webhook=server.url, clock=FakeClock()) as api:
        await pause(api)
    assert len(server.notices) == 1


async def test_a_destination_that_fails_causes_no_repeat_at_another(tmp_path, server):
    with closed_port() as away:
        options = {"webhook": f"http://{away}/", "apprise": [f"json://{server.address}/"]}
        async with loop(tmp_path, backoff=0.001, **options) as api:
            await pause(api)
            await leave(api)
    assert len(server.requests) == 1
    assert "webhook did not take" in records(tmp_path, "note")[0]["text"]


async def test_notices_for_a_destination_that_was_removed_are_dropped_aloud(tmp_path, server):
    server.otherwise = 500
    async with loop(tmp_path, webhook=server.url, clock=FakeClock()) as api:
        await pause(api)
    async with loop(tmp_path, apprise=f"json://{server.address}/"):
        pass
    assert "webhook is no longer set" in records(tmp_path, "note")[-1]["text"]


@pytest.mark.parametrize(("answer", "problem"), [(302, "HTTP 302"), (404, "HTTP 404"), (HANG, "")])
async def test_only_a_success_counts_as_delivered(tmp_path, server, answer, problem):
    server.otherwise = answer
    timeout = 0.05 if answer is HANG else 60
    async with loop(tmp_path, webhook=server.url, clock=FakeClock(), timeout=timeout) as api:
        await pause(api)
    (tried,) = records(tmp_path, "notify")
    assert not tried["delivered"] and problem in tried["problem"]


async def test_a_login_in_the_url_is_sent_as_basic_authentication(tmp_path, server):
    async with loop(tmp_path, webhook=f" http://me:p%40ss@{server.address}/café?a=b\n") as api:
        await pause(api)
        await leave(api)
    (request,) = server.requests
    assert (request.path, request.headers["Authorization"]) == ("/caf%C3%A9?a=b", "Basic bWU6cEBzcw==")


async def test_the_queue_runs_dry_once_and_only_after_work(tmp_path, server):
    async with loop(tmp_path, webhook=server.url, dry=True) as api:
        await leave(api)
        await api.emit(TaskChange(task_id="a", state="working"))
        await api.emit(FactoryIdle(until_idle=True, is_dry=False))
        assert not server.requests
        await leave(api)
        await leave(api)
    assert [notice["kind"] for notice in server.notices] == ["dry"]


async def test_landings_resumes_and_a_dry_queue_are_not_sent_by_default(tmp_path, server):
    async with loop(tmp_path, webhook=server.url) as api:
        for state in ("working", "merged", "cancelled"):
            await api.emit(TaskChange(task_id="a", state=state))
        await api.emit(FactoryHold(kind="resume"))
        await leave(api)
    assert not server.requests


async def test_a_notice_has_the_link_of_its_task(tmp_path, server, monkeypatch):
    async def report(api, task_id):
        return {"text": "Mend it\nin detail", "link": "https://forge.example/pulls/7"}

    monkeypatch.setattr(plugin, "_report", report)
    async with loop(tmp_path, webhook=server.url) as api:
        await api.emit(TaskChange(task_id="a", state="review", reason="It waits."))
        await leave(api)
    assert server.notices[0]["link"] == "https://forge.example/pulls/7"
    assert server.messages[0]["body"] == "Mend it\nIt waits.\nhttps://forge.example/pulls/7"


async def test_what_the_log_masks_is_masked_in_a_notice(tmp_path, server):
    async with loop(tmp_path, webhook="${HOOK}", env={"HOOK": server.url}) as api:
        api.redact("hunter22")
        await pause(api, f"{'x' * 996}hunter22{'x' * 5000} at {server.url}")
        await leave(api)
    sent = server.requests[0].body.decode()
    assert "hunt" not in sent and "sesame" not in sent and len(server.notices[0]["reason"]) < 2100


@pytest.mark.parametrize(("option", "scheme"), [("webhook", "http"), ("apprise", "json")])
async def test_a_failure_names_its_cause_and_no_part_of_the_url(tmp_path, server, capsys, option, scheme):
    server.otherwise = 503
    with closed_port() as away:
        for address in (server.address, away):
            url = f"{scheme}://me:sesame-pass@{address}/sesame-opens"
            async with loop(tmp_path, clock=FakeClock(), **{option: url}) as api:
                await pause(api)
    said = capsys.readouterr().err
    assert "503" in said and "connection" in said.lower()
    assert (
        not [file for file in tmp_path.iterdir() if b"sesame" in file.read_bytes()] and "sesame" not in said
    )


async def test_apprise_gets_text_that_can_call_nobody(tmp_path, server):
    async with loop(tmp_path, apprise=[f"json://{server.address}/"]) as api:
        await pause(api, "<!channel> @everyone \x1b[2J")
        await leave(api)
    sent = json.loads(server.requests[0].body)
    assert sent["title"] == f"{tmp_path.name}: the factory paused"
    assert sent["message"] == "<\u2060!channel> @\u2060everyone \\x1b[2J"


def test_a_digest_leads_with_what_needs_a_person():
    landed = [Notice(id="", at="", kind="landed", task=f"t{n}", title="Work") for n in range(40)]
    parked = Notice(
        id="", at="", kind="needs-person", task="p", state="parked", reason="It asks: why?\nGo on"
    )
    message = compose("shop", [*landed, parked, parked])
    lines = message.body.splitlines()
    assert message.title == "shop: 1 task needs you, 40 tasks landed"
    assert (lines[0], lines[-1]) == ("- p is parked. It asks: why?", "And 12 more. See `treadle status`.")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "nowhere to send"),
        ({"webhook": ["https://sesame.example"]}, "one URL"),
        ({"apprise": {"to": "sesame://x"}}, "a list of URLs"),
        ({"webhook": "sesame.example/hook"}, "http:// or https://"),
        ({"webhook": "file:///sesame"}, "http:// or https://"),
        ({"webhook": "http://example.invalid:sesame/"}, "http:// or https://"),
        ({"webhook": ""}, "http:// or https://"),
        ({"webhook": "${NO_SUCH_HOOK}"}, "NO_SUCH_HOOK, which is not set"),
        ({"apprise": ["sesame://sesame"]}, "cannot use the URL of apprise-1"),
        ({"webhook": "https://sesame.example", "timeout": 0}, "more than 0"),
    ],
)
async def test_a_bad_option_stops_the_start_and_is_not_quoted(tmp_path, options, complaint):
    with pytest.raises(SetupError, match=complaint) as raised:
        async with engine_in(tmp_path, load_plugin("notify", options)):
            pass
    assert "sesame" not in str(raised.value)
