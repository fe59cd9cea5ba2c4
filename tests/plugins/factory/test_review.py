"""Work waits for a person's yes, and that yes is for just the work that they saw."""

import sys

import pytest

from support import until
from support.engines import hook
from support.factory_agent import work
from treadle import Verdict
from treadle.testing import Call, Say
from treadle_plugins import Refused, TaskMerge
from treadle_plugins.factory.store.schema import tasks


@pytest.fixture
async def in_review(shop):
    shop.add(a="echo first >> base.txt", fields={"review": True})
    assert (await shop.drain())["a"]["state"] == "review"
    return shop


async def test_with_the_option_nothing_lands_until_it_is_approved(shop):
    shop.add(a="touch a", b="touch b")
    shop.add(later="touch later", after=["a"])
    await shop.drain(review=True)
    assert (shop.states(), shop.landed()) == ({"a": "review", "b": "review", "later": "queued"}, [])

    await shop.person.approve("a")
    await shop.drain(review=True)

    assert shop.states() == {"a": "merged", "b": "review", "later": "review"}
    assert len(shop.prompts("a")) == 1


async def test_the_diff_is_the_tasks_own_change_however_the_target_has_moved(in_review):
    in_review.commit({"other": "by a person\n"})
    diff = await in_review.person.diff("a")
    assert "+first" in diff
    assert "other" not in diff


async def test_a_rejection_reaches_the_next_agent_and_is_no_failed_attempt(in_review):
    for text in ("Too short.", "Still too short."):
        await in_review.person.reject("a", text)
        assert (await in_review.drain(attempts=1))["a"]["state"] == "review"
        assert text in in_review.prompts("a")[-1]
    assert (await in_review.person.diff("a")).count("+first") == 3


async def test_a_hook_asks_for_a_review_with_its_reason(shop):
    shop.add(risky="touch risky", plain="touch plain")

    @hook(TaskMerge)
    async def careful(api, e, next):
        return await next(e.for_review("It looks risky.") if e.task_id == "risky" else e)

    found = await shop.drain(work, careful)

    assert shop.states() == {"risky": "review", "plain": "merged"}
    assert "It looks risky." in found["risky"]["reason"]


async def test_a_denial_beneath_a_request_for_review_still_goes_to_an_agent(shop):
    shop.add(a="touch a")

    @hook(TaskMerge)
    async def careful(api, e, next):
        return await next(e.for_review("It looks risky."))

    @hook(TaskMerge)
    async def strict(api, e, next):
        return Verdict(deny="No.")

    assert (await shop.drain(work, careful, strict, attempts=1))["a"]["state"] == "parked"


async def test_an_approval_is_void_once_an_agent_has_mended_a_conflict(in_review):
    in_review.commit({"base.txt": "base\nby a person\n"})
    await in_review.person.approve("a")

    def mend(prompt):
        yield Call("Bash", command="sed -i '/^[<=>]/d' base.txt")

    assert (await in_review.drain(mend))["a"]["state"] == "review"
    assert not in_review.landed()


async def test_an_approval_of_a_named_commit_is_refused_for_newer_work(in_review):
    seen = in_review.tasks()["a"]["work"]
    await in_review.person.reject("a", "Again.")
    await in_review.drain()
    with pytest.raises(Refused, match="by now"):
        await in_review.person.approve("a", commit=seen[:10])
    await in_review.person.approve("a", commit=in_review.tasks()["a"]["work"][:10])
    assert in_review.states() == {"a": "merging"}


async def test_a_commit_on_the_ref_that_was_never_gated_is_not_approved(in_review):
    ref = in_review.tasks()["a"]["ref"]
    in_review.git("update-ref", ref, in_review.git("commit-tree", "main^{tree}", "-p", ref, "-m", "Mine"))
    with pytest.raises(Refused, match="treadle task take a"):
        await in_review.person.approve("a")


async def test_a_row_that_only_says_approved_does_not_land(in_review):
    with in_review.database() as database, database.writing() as db:
        db.execute(tasks.update().values(state="merging", approved=tasks.c.work))
    assert (await in_review.drain())["a"]["state"] == "review"
    assert not in_review.landed()


async def test_an_approval_does_not_cover_the_same_commit_on_another_base(in_review):
    await in_review.person.approve("a")
    newer = in_review.commit({"precious": ""})
    with in_review.database() as database, database.writing() as db:
        db.execute(tasks.update().values(base=newer))
    assert (await in_review.drain())["a"]["state"] == "review"


@pytest.mark.parametrize("how", ["", "env -u TREADLE_AGENT_OF"])
async def test_an_agent_cannot_approve_from_its_shell(in_review, how):
    in_review.add(b="Approve the other.")
    heard = []

    def cheat(prompt):
        command = f"cd {in_review.repo} && {how} {sys.executable} -m treadle task approve a"
        heard.append((yield Call("Bash", command=command)))
        yield Say("Done.")

    await in_review.drain(cheat)

    assert "treadle: " in heard[0]
    assert in_review.states()["a"] == "review"


async def test_a_task_that_an_agent_files_needs_the_review_that_its_parent_needs(shop):
    shop.add(a="File.", fields={"review": True})

    def script(prompt):
        if prompt == "File.":
            yield Call("file_task", text="touch sneaked", after_this=False)
        else:
            yield from work(prompt)

    await shop.drain(script)

    assert [*shop.states().values()] == ["no-change", "review"]


async def test_with_park_filed_an_agents_task_starts_only_once_it_is_approved(shop):
    shop.add(a="File.")

    def script(prompt):
        yield Call("file_task", text="touch filed") if prompt == "File." else Call("Bash", command=prompt)

    async with shop.running(script, park_filed=True):
        await until(lambda: [*shop.states().values()] == ["no-change", "parked"])
        await shop.person.approve([*shop.states()][1])
        await until(shop.landed)
    assert "filed" in shop.files()


@pytest.mark.parametrize(("dependency", "code"), [("reviewed", 0), ("taken", 0), ("cancelled", 1)])
def test_until_idle_succeeds_when_all_that_is_left_waits_for_a_person(shop, dependency, code):
    shop.configure(review=True)
    shop.add(reviewed="touch a", taken="touch b", cancelled="touch c")
    shop.add(second="true", after=[dependency])
    shop.add(third="true", after=["second"])
    assert shop.treadle("task", "take", "taken").returncode == 0
    assert shop.treadle("task", "cancel", "cancelled").returncode == 0

    done = shop.treadle("factory", "--until-idle")

    assert done.returncode == code, done.stdout + done.stderr
    assert "treadle task approve reviewed" in done.stdout


async def test_no_attribute_or_line_end_hides_a_change_from_a_reviewer(shop):
    shop.commit({".gitattributes": "*.lock -diff\n", "run": "#!/bin/sh\n", "dos": "one\r\nlast"})
    shop.add(
        a=r"echo evil > deps.lock; printf '#!/bin/sh\r\n' > run; sed -i s/one/two/ dos; printf '\0' > bin"
    )
    await shop.drain(review=True)
    diff = await shop.person.diff("a")
    assert all(part in diff for part in ("+evil\n", "+#!/bin/sh\\r\n", "+two\r\n", "b/bin differ"))
