"""The client and the adapters, with no factory."""

import time
from contextlib import asynccontextmanager

import httpx2
import pytest

from support.forges.github_project import GitHubProject
from support.forges.relay import Relay, serving
from treadle import Engine
from treadle.testing import FakeClock
from treadle_plugins import Forge
from treadle_plugins.forge.desk import Desk
from treadle_plugins.forge.protocol import BadToken, ForgeError, Outage


@pytest.fixture
def hub(tmp_path):
    yield (hub := GitHubProject(tmp_path / "github"))
    assert not hub.faults


@pytest.fixture
def relay(hub):
    with serving(relay := Relay(hub.answer)) as url:
        relay.url = url
        yield relay


@asynccontextmanager
async def adapter(tmp_path, hub, url, clock=None):
    async with Engine(run_dir=tmp_path / "run", clock=clock) as engine:
        desk = Desk.open(engine.api, Forge(kind=hub.kind, url=url, repo=hub.name), hub.token)
        try:
            yield desk.forge
        finally:
            await desk.client.close()


async def test_every_page_of_a_list_is_read(start, tmp_path):
    team = start()
    count = {"gitea": 51, "github": 101}[team.hub.kind]
    numbers = [team.file("Work.") for _ in range(count)]
    async with adapter(tmp_path, team.hub, team.url) as forge:
        assert [issue.number for issue in await forge.labelled_issues("treadle")] == numbers
        assert await forge.labelled_issues("no-such-label") == []


async def test_a_comment_after_a_full_page_is_seen(hub, relay, tmp_path):
    number = hub.open_issue("Work.")
    for _ in range(100):
        hub.comment(number, "Again.")
    async with adapter(tmp_path, hub, relay.url) as forge:
        await forge.comments(number)
        hub.comment(number, "New.")
        assert (await forge.comments(number))[-1].body == "New."


@pytest.mark.parametrize(
    ("status", "headers", "message", "wait"),
    [
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": 1800}, "API rate limit exceeded", 1800),
        (403, {"Retry-After": "120"}, "Slow down", 120),
        (403, {}, "You have exceeded a secondary rate limit", 60),
        (429, {}, "Too many", 60),
    ],
)
async def test_no_request_is_made_during_a_rate_limit(hub, relay, tmp_path, status, headers, message, wait):
    now = int(time.time())
    headers = {name: str(now + value) if isinstance(value, int) else value for name, value in headers.items()}
    headers["Date"] = time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime(now))
    relay.meddle = lambda *_: httpx2.Response(status, headers=headers, json={"message": message})
    for seconds in (0, wait - 5):  # Each is a new session, as under cron.
        async with adapter(tmp_path, hub, relay.url, clock := FakeClock()) as forge:
            await clock.advance(seconds)
            with pytest.raises(Outage, match="rate limit"):
                await forge.labels()
    assert len(relay.seen) == 1
    relay.meddle = None
    async with adapter(tmp_path, hub, relay.url, clock := FakeClock()) as forge:
        await clock.advance(wait + 5)
        assert await forge.labels() == ["treadle"]


async def test_a_403_that_is_no_rate_limit_is_the_tokens_fault(hub, relay, tmp_path):
    relay.meddle = lambda *_: httpx2.Response(403, json={"message": "Resource not accessible"})
    async with adapter(tmp_path, hub, relay.url) as forge:
        with pytest.raises(BadToken, match=r"GITHUB_TOKEN lacks a right.*Resource not accessible"):
            await forge.labelled_issues("treadle")


async def test_a_write_is_not_sent_again_after_a_server_error(hub, relay, tmp_path):
    number = hub.open_issue("Work.")
    relay.meddle = lambda request, forward: forward(request) and httpx2.Response(502)
    async with adapter(tmp_path, hub, relay.url) as forge:
        with pytest.raises(Outage):
            await forge.add_comment(number, "Once.")
    assert hub.comments(number) == ["Once."]


async def test_a_page_that_is_no_api_names_the_options(hub, relay, tmp_path):
    relay.meddle = lambda *_: httpx2.Response(200, text="<html>Sign in</html>")
    async with adapter(tmp_path, hub, relay.url) as forge:
        with pytest.raises(ForgeError, match="Check `kind` and `url`"):
            await forge.labels()


async def test_a_token_that_may_not_read_check_runs_sees_the_jobs(hub, relay, tmp_path):
    hub.fail_job(commit := "a" * 40, ["boom"])
    refusal = httpx2.Response(403, json={"message": "Resource not accessible"})
    relay.meddle = lambda request, forward: refusal if "check-runs" in request.path else forward(request)
    async with adapter(tmp_path, hub, relay.url) as forge:
        (check,) = await forge.checks(commit)
        assert (check.state, (await forge.log_of(commit, check)).split()[-1]) == ("failed", "boom")


async def test_a_log_on_another_host_is_fetched_without_the_token(hub, relay, tmp_path):
    hub.fail_job(commit := "a" * 40, [])
    with serving(
        storage := Relay(lambda _: httpx2.Response(200, text="x" * 3_000_000 + "boom"))
    ) as elsewhere:
        moved = httpx2.Response(302, headers={"Location": elsewhere})
        relay.meddle = lambda request, forward: moved if request.path.endswith("/logs") else forward(request)
        async with adapter(tmp_path, hub, relay.url) as forge:
            log = await forge.log_of(commit, (await forge.checks(commit))[0])
    assert log.endswith("boom") and len(log) < 100_000
    assert "Authorization" not in storage.seen[0][0].headers


def test_the_fake_turns_down_what_githubs_description_does_not_allow(hub, relay):
    headers = {"Authorization": f"Bearer {hub.token}", "X-GitHub-Api-Version": "2022-11-28"}
    with httpx2.Client(base_url=f"{relay.url}/api/v3/repos/{hub.name}", headers=headers) as client:
        assert client.get("/labels", params={"limit": 5}).status_code == 500
        assert client.post("/pulls", json={"head": 1, "base": "main"}).status_code == 500
    assert ["no parameter limit" in hub.faults[0], "not of type 'string'" in hub.faults[1]] == [True, True]
    hub.faults.clear()
