"""Crashes, outages, limits and bad tokens, and what a poll costs."""

import re
import shutil
from contextlib import ExitStack

import httpx2
import pytest
import sqlalchemy as sa

from support.postgres import running_server
from treadle_plugins.factory.store.schema import tasks as task_rows
from treadle_plugins.factory.tasks.model import Pushed, State
from treadle_plugins.factory.tasks.reasons import Reason

ON_GITHUB = pytest.mark.parametrize("kind", ["github"])
MOST_RUNS = 40


def test_killing_the_loop_at_each_write_leaves_one_pull_request_and_one_comment(start):
    team, killed_at, loops = start(), [], []
    team.configure(merge="squash")
    number = team.file("touch a.txt")

    def kill_after_a_new_write(request, forward):
        response = forward(request)
        write = f"{request.method} {re.sub('[0-9]+$', 'N', request.path.partition(team.hub.name)[2])}"
        if request.is_write and response.is_success and write not in killed_at:
            killed_at.append(write)
            loops[-1].kill()
            loops[-1].wait()
        return response

    team.relay.meddle = kill_after_a_new_write
    while len(loops) < MOST_RUNS and not any("is merged" in said for said in team.hub.comments(number)):
        with team.shop.worker("--until-idle") as loop:
            loops.append(loop)
            loop.wait()
    kinds = {write.rpartition("/")[2] for write in killed_at}
    assert kinds >= {"comments", "N", "git-receive-pack", "pulls", "merge"}, team.shop.output
    assert (team.shop.states(), len(team.hub.pulls())) == ({"issue-1": "merged"}, 1)
    assert len(team.hub.comments(number)) == 1
    assert len(team.read("main", "rev-list", "FETCH_HEAD").split()) == 2


@ON_GITHUB
def test_two_workers_make_one_task_one_pull_request_and_one_comment(start):
    team = start()
    numbers = [team.file(f"touch {name}") for name in "ab"]
    with running_server() as server, ExitStack() as stack:
        team.configure(database=server.url)
        other = team.second_checkout()
        loops = [stack.enter_context(shop.worker("--until-idle")) for shop in (team.shop, other)]
        assert [loop.wait() for loop in loops] == [0, 0], team.shop.output + other.output
        assert team.shop.states() == {"issue-1": "review", "issue-2": "review"}
    assert len(team.hub.pulls()) == 2
    assert [len(team.hub.comments(number)) for number in numbers] == [1, 1]


@ON_GITHUB
def test_any_worker_sees_to_what_an_ended_task_has_on_the_forge(start):
    team = start()
    number = team.file("touch a.txt")
    with running_server() as server:
        team.configure(database=server.url)
        team.shop.treadle("factory", "--until-idle")
        team.hub.unlabel(number)
        other = team.second_checkout()
        other.treadle("task", "cancel", "issue-1")
        other.treadle("factory", "--until-idle")
        assert team.pull("issue-1")["state"] == "closed"
        assert "is cancelled" in team.hub.comments(number)[0]

        team.hub.set_state(team.pull("issue-1")["number"], "open")
        shutil.rmtree(other.state)
        other.treadle("factory", "--until-idle")
    assert team.pull("issue-1")["state"] == "open"


async def run_with_lost_answers(team, is_lost):
    def meddle(request, forward):
        response = forward(request)
        return httpx2.Response(502) if request.is_api and is_lost() else response

    team.relay.meddle = meddle
    assert (await team.run())["t"]["state"] == "merging"
    team.relay.meddle = None


@pytest.mark.parametrize("state", ["cancelled", "merged"])
async def test_a_pull_request_that_ends_before_its_link_is_stored_is_the_only_one(start, state):
    team = start()
    team.shop.add(t="touch a.txt")
    await run_with_lost_answers(team, team.hub.pulls)
    number = team.pull("t")["number"]
    if state == "merged":
        team.hub.merge(number)
    else:
        team.hub.set_state(number, "closed")
    await team.run()
    assert ((await team.run())["t"]["state"], len(team.hub.pulls())) == (state, 1)


@ON_GITHUB
async def test_a_round_that_is_merged_before_its_push_is_stored_has_landed(start):
    team = start()
    team.shop.add(t="touch a.txt")
    await team.run()
    first = team.pull("t")
    team.hub.review(first["number"], "changes", "$ touch b.txt")
    await run_with_lost_answers(team, lambda: team.pull("t")["head"] != first["head"])
    team.hub.merge(first["number"])
    task = (await team.run())["t"]
    assert (task["state"], task["causes"]) == ("merged", [])


@ON_GITHUB
async def test_an_outage_blames_no_task_and_a_lost_answer_doubles_nothing(start):
    team = start()
    team.shop.add(t="touch a.txt")

    def lose_answers(request, forward):
        response = forward(request)
        is_away = request.is_api and team.hub.pulls()
        return httpx2.Response(502) if is_away else response

    team.relay.meddle = lose_answers
    task = (await team.run(factory={"attempts": 1}))["t"]
    assert (task["state"], task["attempts"]) == ("merging", 1)
    assert "answers 502" in task["reason"]
    team.relay.meddle = None
    assert (await team.run())["t"]["link"] == team.pull("t")["link"]


@ON_GITHUB
def test_a_pass_from_cron_fails_if_it_could_not_poll(start):
    team = start()
    team.configure()
    team.relay.meddle = lambda request, forward: httpx2.Response(503) if request.is_api else forward(request)
    done = team.shop.treadle("factory", "--until-idle")
    assert (done.returncode, "answers 503" in done.stderr) == (1, True)


async def test_a_bad_token_pauses_the_loop_with_that_reason(start):
    team = start(private=False)
    team.shop.git("remote", "set-url", "origin", team.hub.direct_address)
    team.shop.env[variable := f"{team.hub.kind.upper()}_TOKEN"] = "0" * 40
    team.shop.add(t="touch a.txt")
    task = (await team.run())["t"]
    assert (task["state"], task["attempts"], task["causes"][0]) == ("queued", 0, "forge-auth")
    assert f"does not accept {variable}" in task["reason"]


@ON_GITHUB
async def test_an_idle_poll_of_200_pull_requests_makes_a_handful_of_requests(start):
    team, names = start(), [f"t{number}" for number in range(200)]
    hub, tip = team.hub, team.hub.tip()
    head = team.colleague.commit({"a.txt": ""})
    team.colleague.git("push", "-q", "origin", "HEAD:refs/heads/work")
    hub.status(head, "success")
    team.shop.add(**dict.fromkeys(names, "Work."))
    with team.shop.database() as database, database.writing() as db:
        for name in names:
            pull = hub.add_pull(f"treadle/{name}", "main", name, "")
            pull.update(head=head, updated_at="2026-01-01T00:00:00Z")
            link, pushed = hub.link_of(pull["number"]), Pushed(head=head, work=tip)
            row = {"link": link, "base": tip, "work": tip, "pushed": pushed, "state": State.REVIEW}
            row["reason"] = Reason("pull-request", subject=link)
            db.execute(sa.update(task_rows).where(task_rows.c.id == name).values(row))
    await team.run()
    team.relay.seen.clear()
    await team.run()
    statuses = [status for request, status in team.relay.seen if request.is_api]
    assert len(statuses) <= 12
    assert statuses.count(200) <= 1  # A last page that is full is never asked for by its ETag.

    hub.review(77, "changes", "Look again.")
    await team.shop.person.pause()
    assert [name for name, task in (await team.run()).items() if task["state"] != "review"] == ["t76"]
