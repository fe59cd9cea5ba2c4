"""Whose fault red CI is, and what becomes of people's commits. None of it depends on the kind of forge."""

from types import SimpleNamespace

import pytest

from treadle import on
from treadle_plugins import Gate, TaskStart

pytestmark = pytest.mark.parametrize("kind", ["github"])


async def test_ci_rounds_are_capped(start):
    team = start()
    team.shop.add(t="date +%N >> a.txt")
    for _ in range(3):
        task = (await team.run(ci_rounds=1))["t"]
        team.hub.status(team.pull("t")["head"], "failure")
    assert (task["state"], task["attempts"]) == ("review", 2)
    assert "CI fails in ci, after 1 round" in task["reason"]


async def test_each_check_that_fails_on_one_head_gets_its_round(start):
    team = start()
    team.shop.add(t="touch a.txt")
    await team.run()
    head = team.pull("t")["head"]
    for name in ("lint", "tests", "tests"):
        team.hub.status(head, "failure", "$ true", name=name)
        task = (await team.run())["t"]
    assert (task["attempts"], team.pull("t")["head"]) == (3, head)
    assert "tests" in team.shop.prompts("t")[2]


@pytest.mark.parametrize("has_run_on", ["the target", "an earlier head"])
async def test_treadle_merges_no_head_that_ci_has_yet_to_report_on(start, has_run_on):
    team = start()
    team.shop.add(t="touch a.txt")
    await team.run()
    if has_run_on == "the target":
        team.hub.status(team.hub.tip(), "success")
    else:
        team.hub.status(team.pull("t")["head"], "failure", "$ touch b.txt")
        await team.run()
        team.hub.status(team.pull("t")["head"], "success", name="a quicker check")
    assert "CI has yet to report" in (await team.run(merge="squash"))["t"]["reason"]
    team.hub.status(team.pull("t")["head"], "success")
    assert (await team.run(merge="squash"))["t"]["state"] == "merged"


async def test_a_pull_request_that_is_aimed_at_another_branch_waits(start):
    team = start()
    team.shop.add(t="touch a.txt")
    since = (await team.run())["t"]["since"]
    team.hub.change(team.pull("t")["number"], target="release")
    task = (await team.run(merge="squash"))["t"]
    assert "merged into release, and not into main" in task["reason"]
    assert task["since"] == since


async def test_ci_that_is_red_on_the_target_too_goes_to_no_agent(start):
    team = start()
    team.shop.add(t="touch a.txt")
    await team.run()
    for commit in (team.hub.tip(), team.pull("t")["head"]):
        team.hub.status(commit, "failure")
    assert "has not passed on the target either" in (await team.run())["t"]["reason"]

    team.hub.status(mended := team.push("main", {"mend.txt": ""}), "success")
    assert (await team.run())["t"]["attempts"] == 1
    assert mended in team.read("treadle/t", "rev-list", "FETCH_HEAD")


async def test_a_commit_that_a_person_pushes_during_a_round_is_kept(start):
    team, theirs = start(), []

    @on(TaskStart, attempt=2, budget=300)
    async def push_meanwhile(api, e, next):
        theirs.append(team.push("treadle/t", {"note.txt": "By hand\n"}))
        await next(e)

    team.shop.add(t="touch a.txt")
    await team.run()
    team.hub.review(team.pull("t")["number"], "changes", "$ touch b.txt")
    assert (await team.run(SimpleNamespace(hook=push_meanwhile)))["t"]["attempts"] == 2
    assert theirs[0] in team.read("treadle/t", "rev-list", "FETCH_HEAD")
    assert team.colleague.files("FETCH_HEAD") == {"base.txt", "a.txt", "b.txt", "note.txt"}


async def test_a_branch_that_a_person_has_rewritten_is_built_on(start):
    team = start()
    team.shop.add(t="touch a.txt junk.txt")
    await team.run()
    team.read("treadle/t", "checkout", "-q", "--detach", "FETCH_HEAD")
    team.colleague.git("rm", "-q", "junk.txt")
    team.colleague.git("commit", "-q", "--amend", "--no-edit")
    team.colleague.git("push", "-q", "--force", "origin", "HEAD:treadle/t")
    team.hub.review(team.pull("t")["number"], "changes", "$ touch b.txt")
    await team.run()
    assert team.read("treadle/t", "rev-parse", "FETCH_HEAD^") == team.colleague.git("rev-parse", "HEAD")
    assert team.colleague.files("FETCH_HEAD") == {"base.txt", "a.txt", "b.txt"}


async def test_treadle_merges_no_head_and_no_combination_that_fails_the_gate(start):
    team = start()
    gate = Gate(commands=["! grep -s BROKEN *.txt && ! ls one two"], max_blocks=0)
    options = {"merge": "squash", "factory": {"gate": gate, "attempts": 1}}
    team.shop.add(one="touch one", two="touch two", spoilt="touch a.txt")
    await team.run(**options)
    team.push("treadle/spoilt", {"a.txt": "BROKEN\n"})
    tasks = await team.run(**options)
    assert [tasks[name]["state"] for name in ("one", "two", "spoilt")] == ["merged", "parked", "parked"]
    assert "needs a person" in team.hub.comments(team.pull("two")["number"])[0]


async def test_work_that_a_merge_came_too_early_for_is_named_and_kept(start):
    team = start()

    @on(TaskStart, attempt=2, budget=300)
    async def merge_meanwhile(api, e, next):
        team.hub.merge(team.pull("t")["number"])
        await next(e)

    team.shop.add(t="touch a.txt")
    await team.run()
    team.hub.review(team.pull("t")["number"], "changes", "$ touch b.txt")
    task = (await team.run(SimpleNamespace(hook=merge_meanwhile)))["t"]
    assert (task["state"], task["causes"], task["commit"]) == ("merged", ["merged-early"], team.hub.tip())
    async with team.commands() as commands:
        await commands.gc()
    assert "b.txt" in team.shop.files(task["ref"])


async def test_a_task_that_is_taken_over_has_the_branch_of_its_pull_request(start):
    team = start()
    team.configure()
    team.shop.add(t="touch a.txt")
    await team.run()
    assert team.shop.treadle("task", "take", "t").returncode == 0
    assert team.shop.git("rev-parse", "treadle/t") == team.pull("t")["head"]


async def test_a_branch_with_another_queues_work_is_left_alone(start):
    team = start()
    team.colleague.commit({"old.txt": ""}, f"Old work\n\nTreadle-Work: {'0' * 40}")
    team.colleague.git("push", "-q", "origin", "HEAD:treadle/t")
    team.shop.add(t="touch a.txt")
    assert (await team.run())["t"]["causes"] == ["branch-taken"]
    assert not team.hub.pulls()


async def test_an_approval_here_does_not_skip_the_wait_for_ci(start):
    team = start()
    team.hub.status(team.hub.tip(), "success")
    team.shop.add(t="touch a.txt", fields={"review": True})
    await team.run(merge="squash")
    async with team.commands() as commands:
        await commands.approve("t")
    assert "CI has yet to report" in (await team.run(merge="squash"))["t"]["reason"]
    team.hub.status(team.pull("t")["head"], "success")
    await team.run_until("t", "merged", merge="squash")


async def test_a_rejection_starts_the_rounds_for_ci_again(start):
    team = start()
    team.shop.add(t="touch a.txt")
    await team.run()
    team.hub.status(team.pull("t")["head"], "failure", "$ touch b.txt")
    await team.run(ci_rounds=1)
    async with team.commands() as commands:
        await commands.reject("t", "More.\n$ touch c.txt")
    await team.run(ci_rounds=1)
    team.hub.status(team.pull("t")["head"], "failure", "$ touch d.txt")
    await team.run(ci_rounds=1)
    assert "d.txt" in team.files("treadle/t")
