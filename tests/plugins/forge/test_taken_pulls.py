"""A person takes over a task that has a pull request."""

from contextlib import asynccontextmanager

import pytest

from support.forges.team import a_round, published
from treadle_plugins import Refused

pytestmark = pytest.mark.parametrize("kind", ["gitea"])


@asynccontextmanager
async def on_its_branch(team):
    async with team.commands() as commands:
        await commands.take("t")
    team.shop.git("switch", "-q", "treadle/t")
    yield team.shop
    team.shop.git("switch", "-q", "main")


async def give(team, *names):
    async with team.commands() as commands:
        for name in names:
            await getattr(commands, name)(*["t"] * (name != "pause"))


async def test_it_can_be_taken_twice(start):
    team = await published(start)
    for name in ("one", "two"):
        async with on_its_branch(team) as shop:
            shop.commit({name: ""})
        await give(team, "return_")
        await team.run()
    assert team.files("treadle/t") == {"base.txt", "a.txt", "one", "two"}


async def test_a_retry_goes_on_from_a_commit_that_was_never_returned(start):
    team = await published(start)
    async with on_its_branch(team) as shop:
        shop.commit({"mine.txt": ""})
    await give(team, "cancel", "retry")
    await team.run()
    assert "mine.txt" in team.files("treadle/t")


@pytest.mark.parametrize(("is_pushed", "causes"), [(True, []), (False, ["merged-early"])])
async def test_a_merge_has_returned_work_only_if_its_person_has_pushed_that(start, is_pushed, causes):
    team = await published(start)
    team.push("treadle/t", {"debug.txt": ""})
    async with on_its_branch(team) as shop:
        shop.git("rm", "-q", "debug.txt")
        shop.git("commit", "-qm", "No debugging")
        if is_pushed:
            shop.git("push", "-q", team.hub.direct_address, "treadle/t")
    await give(team, "return_", "pause")
    team.push("treadle/t", {"more.txt": ""})
    await team.until_seen("t")
    team.hub.merge(team.pull("t")["number"])
    task = (await team.run())["t"]
    assert (task["state"], task["causes"]) == ("merged", causes)


async def test_a_commit_on_a_branch_that_its_person_has_moved_back_lands(start):
    team = await published(start)
    await a_round(team, "echo fix > fix.txt; touch junk.txt")
    async with on_its_branch(team) as shop:
        shop.git("reset", "-q", "--hard", "HEAD^")
        shop.git("push", "-q", "--force", team.hub.direct_address, "treadle/t")
        shop.commit({"fix.txt": "fix\n"})
    await give(team, "return_")
    await team.run()
    assert team.files("treadle/t") == {"base.txt", "a.txt", "fix.txt"}


async def test_a_branch_that_is_taken_after_a_failed_round_can_be_pushed(start):
    team = await published(start)
    team.push("treadle/t", {"theirs.txt": ""})
    await a_round(team, "echo BROKEN > b.txt")
    async with on_its_branch(team) as shop:
        shop.git("push", "-q", team.hub.direct_address, "treadle/t")
    assert "b.txt" in team.files("treadle/t")


async def test_a_commit_that_the_remote_has_lost_is_not_overwritten_here(start):
    team = await published(start)
    async with on_its_branch(team) as shop:
        await give(team, "return_")
        shop.git("update-ref", "refs/remotes/origin/treadle/t", shop.commit({"mine.txt": ""}))
    await team.run()
    team.push("treadle/t", {"theirs.txt": ""})
    with pytest.raises(Refused, match="has commits that the task's work lacks"):
        await give(team, "take")
