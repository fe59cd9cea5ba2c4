"""`treadle gc` reclaims what finished tasks have left, and never work that has not landed."""

import pytest

from support.cloning import notes
from support.factory_agent import work


def refs(shop):
    return shop.git("for-each-ref", "--format=%(refname)", "refs/treadle", "refs/heads/treadle").split()


def conversations(shop):
    return {path.name for path in shop.state.glob("agents/*")}


def script(prompt):
    yield from work("echo fine > twice" if "did not land" in prompt else prompt)


@pytest.fixture
async def used(shop):
    shop.add(twice="echo BROKEN > twice", dropped="touch dropped", waiting="touch waiting")
    await shop.drain(script, review=True)
    await shop.person.approve("twice")
    await shop.person.cancel("dropped")
    await shop.drain()
    return shop


async def test_only_the_refs_of_landed_work_go(used):
    found = await used.person.gc()
    assert [ref.split("/")[3] for ref in refs(used)] == ["dropped", "waiting"]
    assert (len(found.refs), found.kept) == (3, [used.tasks()["dropped"]["ref"]])
    assert used.tasks()["twice"]["ref"] is None


async def test_only_the_conversations_of_open_tasks_stay(used):
    await used.person.gc()
    spawns = used.records("agent.spawn")
    assert conversations(used) == {r["agentId"] for r in spawns if r["labels"]["task"] == "waiting"}


async def test_a_dry_run_names_the_same_and_deletes_nothing(used):
    before = refs(used), conversations(used), used.tasks()
    foretold = await used.person.gc(dry_run=True)
    assert (refs(used), conversations(used), used.tasks()) == before
    assert await used.person.gc() == foretold


async def test_work_whose_commit_has_left_the_target_stays(used):
    used.git("reset", "-q", "--hard", "HEAD^")
    before = refs(used)
    await used.person.gc()
    assert refs(used) == before


async def test_after_gc_a_merged_task_still_shows_its_change_and_a_cancelled_one_goes_on(used):
    await used.person.gc()
    used.git("gc", "-q", "--prune=now")
    assert "+fine" in await used.person.diff("twice")
    await used.person.retry("dropped")
    await used.drain(lambda prompt: work("true"), resume=True)
    assert "dropped" in used.files()


async def test_a_persons_branch_goes_only_once_all_of_it_has_landed(shop):
    shop.add(landed="true", ahead="true")
    await shop.person.take(["landed", "ahead"])
    for name in ("landed", "ahead"):
        shop.git("switch", "-q", f"treadle/{name}")
        shop.commit({name: ""})
        await shop.person.return_(name)
    shop.commit({"more": ""})
    shop.git("switch", "-q", "main")
    await shop.drain()

    await shop.person.gc()

    assert refs(shop) == ["refs/heads/treadle/ahead"]


def test_on_a_queue_that_no_loop_has_run_it_finds_nothing(shop):
    shop.configure()
    done = shop.treadle("gc", "--dry-run")
    assert done.stdout == "Would delete 0 refs, 0 conversations and 0 jobs.\n", done.stderr


async def test_a_stash_that_did_not_land_with_its_task_stays(shop):
    shop.add(a="echo aside > base.txt; git stash -q; touch a")
    ref = (await shop.drain())["a"]["ref"]
    assert (await shop.person.gc()).kept == [ref]


async def test_work_whose_commit_a_person_has_rebased_counts_as_landed(used):
    used.git("commit", "-q", "--amend", "--no-edit", "--date=2001-01-01T00:00:00")
    assert (await used.person.gc()).kept == [used.tasks()["dropped"]["ref"]]
    assert (await used.person.show("twice"))["causes"] == []


async def test_a_commit_that_a_person_has_reworded_has_not_left_the_target(used):
    used.git("commit", "-q", "--amend", "-m", "Better words")
    assert (await used.person.show("twice"))["causes"] == []


async def test_a_merged_task_whose_commit_has_left_the_target_says_so(used):
    used.git("reset", "-q", "--hard", "HEAD^")
    used.add(after=["twice"], later="touch later")
    await used.drain()
    for text in ((await used.person.show("twice"))["reason"], used.prompts("later")[0], notes(used)):
        assert "twice was merged, but its commit has since left the target" in text
