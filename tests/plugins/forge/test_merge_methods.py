"""However a pull request reaches the target, `merged` is true or says what is lacking."""

import pytest

from support import until

pytestmark = pytest.mark.parametrize("kind", ["gitea"])


async def after_a_round(team, first, second, on_target):
    """The target moves between the task's first push and its second."""
    team.shop.add(t=first)
    await team.run()
    team.hub.review(team.pull("t")["number"], "changes", f"$ {second}")
    team.push("main", on_target)
    await team.run()


async def test_a_rebase_keeps_a_round_that_came_after_the_target_moved(start):
    team = start()
    await after_a_round(team, "touch a.txt", "touch fix.txt", {"other.txt": "x\n"})
    team.hub.merge(team.pull("t")["number"], "rebase")
    task = (await team.run())["t"]
    assert (task["state"], task["causes"]) == ("merged", [])
    assert {"a.txt", "fix.txt", "other.txt"} <= {
        *team.read("main", "ls-tree", "--name-only", "FETCH_HEAD").split()
    }


async def test_the_merge_that_mends_a_conflict_holds_no_other_work(start):
    team = start({"a.txt": "old\n"})
    await after_a_round(team, "echo ours > a.txt", "echo both > a.txt; touch fix.txt", {"a.txt": "main's\n"})
    assert team.read("treadle/t", "show", "--format=", "--name-only", "FETCH_HEAD") == "fix.txt"
    assert team.colleague.git("show", "FETCH_HEAD^:a.txt") == "both"
    assert team.colleague.git("rev-parse", "FETCH_HEAD^^2") == team.hub.tip()


async def test_a_round_that_a_forced_push_has_dropped_is_named_and_kept(start):
    team = start()
    await after_a_round(team, "touch a.txt", "touch fix.txt", {"other.txt": "x\n"})
    team.read("treadle/t", "checkout", "-q", "--detach", "FETCH_HEAD^^")
    team.colleague.git("commit", "-q", "--amend", "-m", "Other words")
    team.colleague.git("push", "-q", "--force", "origin", "HEAD:treadle/t")
    await until(lambda: team.pull("t")["head"] == team.colleague.git("rev-parse", "HEAD"))
    team.hub.merge(team.pull("t")["number"])

    task = (await team.run())["t"]

    assert task["state"] == "merged" and "the target lacks its version of: fix.txt." in task["reason"]
    async with team.commands() as commands:
        await commands.gc()
    assert "fix.txt" in team.shop.files(task["ref"])


async def test_what_a_person_changes_on_top_is_not_lacking(start):
    team = start()
    team.shop.add(t="echo ours > a.txt")
    await team.run()
    head = team.push("treadle/t", {"a.txt": "By hand\n"})
    await until(lambda: team.pull("t")["head"] == head)
    team.hub.merge(team.pull("t")["number"])
    task = (await team.run())["t"]
    assert (task["state"], task["causes"]) == ("merged", [])


@pytest.mark.parametrize("is_closed", [False, True])
async def test_a_squash_by_hand_counts_as_a_merge(start, is_closed):
    team = start({".gitattributes": "news merge=union\n", "news": "old\n"})
    team.shop.add(t="touch a.txt; echo ours >> news")
    await team.run()
    team.push("main", {"news": "old\ntheirs\n"})
    team.read("treadle/t", "merge", "--squash", "FETCH_HEAD")
    team.colleague.git("commit", "-qm", "By hand")
    team.colleague.git("push", "-q", "origin", "HEAD:main")
    if is_closed:
        team.hub.set_state(team.pull("t")["number"], "closed")
    task = (await team.run())["t"]
    assert (task["state"], task["commit"], team.pull("t")["state"]) == ("merged", team.hub.tip(), "closed")
