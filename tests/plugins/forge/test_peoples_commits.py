"""People push to a task's branch, move it back, and merge into it. What lands is what they have seen."""

import pytest

from support.forges.team import a_round, published

pytestmark = pytest.mark.parametrize("kind", ["gitea"])


async def force_push(team, commit):
    team.colleague.git("push", "-q", "--force", "origin", f"{commit}:refs/heads/treadle/t")
    await team.until_seen("t")


@pytest.mark.parametrize("has_target_moved", [False, True])
async def test_a_commit_that_a_forced_push_has_dropped_stays_out(start, has_target_moved):
    team = await published(start)
    good = team.push("treadle/t", {"note.txt": ""})
    team.push("treadle/t", {"oops.txt": ""})
    team.push("main" if has_target_moved else "treadle/t", {"other.txt": ""})
    await a_round(team, "touch fix.txt")

    await force_push(team, good)
    team.hub.review(team.pull("t")["number"], "approve")
    await team.run_until("t", "merged", merge="squash")

    assert team.files() == {"base.txt", "a.txt", "note.txt", *["other.txt"] * has_target_moved}


@pytest.mark.parametrize("undoing", ["rm debug.txt", "sed -i '$d' long.txt"])
@pytest.mark.parametrize("how", ["on the forge", "by hand"])
async def test_a_dropped_round_that_only_took_something_out_is_noticed(start, undoing, how):
    first = "touch debug.txt; sed -i 1s/.*/fix/ long.txt; echo debug >> long.txt"
    team = await published(start, first, {"long.txt": "".join(f"{n}\n" for n in range(20))})
    stale = team.read("treadle/t", "rev-parse", "FETCH_HEAD")
    await a_round(team, f"{undoing}; sed -i s/^10$/tweak/ long.txt")
    await a_round(team, "sed -i s/tweak/10/ long.txt")

    if how == "by hand":
        team.colleague.git("merge", "-q", "--squash", stale)
        team.colleague.git("commit", "-qm", "By hand")
        team.colleague.git("push", "-q", "origin", "main")
        assert (await team.run())["t"]["state"] == "review"
    else:
        team.colleague.git("checkout", "-q", stale)
        team.colleague.git("commit", "-q", "--amend", "-m", "Other words")
        await force_push(team, "HEAD")
        team.hub.merge(team.pull("t")["number"])
        assert f"lacks its version of: {undoing.split()[-1]}." in (await team.run())["t"]["reason"]


async def test_no_rebase_is_asked_for_that_would_drop_what_a_merge_holds(start):
    team = await published(start)
    tip = team.push("main", {"other.txt": ""})
    team.read("treadle/t", "checkout", "-q", "--detach", "FETCH_HEAD")
    team.colleague.git("merge", "-q", "--no-commit", "--no-ff", tip)
    team.colleague.write({"adapted.txt": ""})
    team.colleague.git("add", ".")
    team.colleague.git("commit", "-qm", "Merge and adapt")
    await force_push(team, "HEAD")
    team.push("main", {"later.txt": ""})

    for _ in range(3):
        task = (await team.run(merge="rebase"))["t"]

    assert task["state"] == "review" and "A rebase would drop" in task["reason"]


async def test_a_conflict_that_only_the_forge_sees_is_mended(start):
    team = await published(
        start, "echo ours >> news", {".gitattributes": "news merge=union\n", "news": "old\n"}
    )
    team.push("main", {"news": "old\ntheirs\n"})
    task = (await team.run_until("t", "merged", merge="squash"))["t"]
    assert (task["attempts"], task["causes"]) == (1, [])
    assert team.read("main", "show", "FETCH_HEAD:news") == "old\ntheirs\nours"


async def test_a_conflict_in_a_persons_commit_goes_to_an_agent(start):
    team = await published(start, "touch a.txt; ! grep -q '<<<' base.txt || echo both > base.txt")
    team.push("main", {"base.txt": "main's\n"})
    await team.run()
    team.push("treadle/t", {"base.txt": "theirs\n"})
    await team.until_seen("t")
    await team.run()
    assert team.read("treadle/t", "show", "FETCH_HEAD:base.txt") == "both"


async def test_a_pull_request_stays_open_for_a_commit_that_the_target_lacks(start):
    team = await published(start, "echo fix > a.txt")
    team.push("treadle/t", {"test.txt": ""})
    team.push("main", {"a.txt": "fix\n"})
    assert ((await team.run())["t"]["state"], team.pull("t")["state"]) == ("review", "open")


@pytest.mark.parametrize("then", ["the branch is deleted", "it is rebased"])
async def test_a_persons_edit_of_the_work_is_no_loss(start, then):
    team = await published(start, "echo ours > a.txt")
    head, number = team.push("treadle/t", {"a.txt": "By hand\n"}), team.pull("t")["number"]
    team.push("main", {"other.txt": ""})
    await team.until_seen("t")
    if then == "it is rebased":
        team.hub.update_by_rebase(number)
        await team.until_seen("t")
        assert team.pull("t")["head"] != head
    team.hub.merge(number, delete_branch_after_merge=then == "the branch is deleted")
    task = (await team.run())["t"]
    assert (task["state"], task["causes"]) == ("merged", [])


async def test_a_round_that_took_something_out_of_a_file_that_has_moved_since_is_not_lacking(start):
    lines = "".join(f"{n}\n" for n in range(20))
    team = await published(start, "sed -i 1s/.*/ours/ long.txt; echo debug >> long.txt", {"long.txt": lines})
    await a_round(team, "sed -i '$d' long.txt")
    team.colleague.git("mv", "long.txt", "moved.txt")
    team.colleague.git("commit", "-qm", "Move it")
    task = await squash_by_hand(team)
    assert (task["state"], task["causes"]) == ("merged", [])


async def squash_by_hand(team):
    team.read("treadle/t", "merge", "-q", "--squash", "FETCH_HEAD")
    team.colleague.git("commit", "-qm", "By hand")
    team.colleague.commit({"latest.txt": ""})
    team.colleague.git("push", "-q", "origin", "HEAD:main")
    return (await team.run())["t"]


async def test_a_change_that_the_target_has_made_and_undone_is_not_lacking(start):
    lines = "".join(f"{n}\n" for n in range(20))
    team = await published(start, "sed -i 1s/.*/ours/ long.txt", {"long.txt": lines})
    team.push("main", {"long.txt": f"{lines}experiment\n"})
    await a_round(team, "touch b.txt")
    team.push("main", {"long.txt": lines})
    task = await squash_by_hand(team)
    assert (task["state"], task["causes"]) == ("merged", [])
