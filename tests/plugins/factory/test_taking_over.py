"""A person takes a task, works on its branch, and hands it back."""

import anyio
import pytest

from support import until
from support.engines import hook
from support.factory_agent import work
from treadle.testing import Call
from treadle_plugins import OperatorCommands, Refused, TaskEnd, TaskMerge


@pytest.fixture
async def taken(shop):
    shop.add(a="echo fine > mine")
    assert await shop.person.take("a") == ["treadle/a"]
    return shop


async def test_take_ends_the_agent_and_puts_its_unsaved_work_on_a_branch(shop):
    shop.add(a="touch draft # hang")
    async with shop.running():
        await until(lambda: shop.records("tool.result"))
        await shop.person.take("a")
        assert "draft" in shop.files("treadle/a")
        assert [r["outcome"] for r in shop.records("turn.complete")] == ["aborted"]
    assert shop.states() == {"a": "taken"}
    assert (shop.git("branch", "--show-current"), shop.git("status", "--porcelain")) == ("main", "")


async def test_take_saves_the_slot_of_a_loop_that_was_killed(shop):
    shop.configure()
    shop.add(a="touch draft # hang")
    with shop.worker():
        await until(lambda: shop.records("tool.result"))
    await until(lambda: not shop.processes())

    done = shop.treadle("task", "take", "a")

    assert done.stdout == "treadle/a\n", done.stderr
    assert "draft" in shop.files("treadle/a")
    assert not shop.leftovers()


async def test_a_hook_can_take_the_very_task_that_it_checks(shop):
    shop.add(a="touch a")

    @hook(TaskMerge)
    async def hand_over(api, e, next):
        await OperatorCommands(api).take(e.task_id)
        return await next(e)

    async with shop.running(work, hand_over):
        await until(lambda: shop.git("branch", "--list", "treadle/a"))
    assert (shop.states(), shop.landed()) == ({"a": "taken"}, [])


async def test_returned_work_that_passes_lands_with_no_agent(taken):
    taken.commit_on("treadle/a", {"mine": "by hand\n"})
    taken.commit({"meanwhile": ""})
    await taken.person.return_("a")

    found = await taken.drain()

    assert (found["a"]["state"], found["a"]["attempts"], taken.prompts("a")) == ("merged", 0, [])
    assert taken.git("show", "--name-only", "--format=", "main") == "mine"


async def test_returned_work_that_fails_its_gate_goes_to_an_agent_with_all_its_attempts(taken):
    taken.commit_on("treadle/a", {"mine": "BROKEN\n", "kept": ""})
    await taken.person.return_("a")

    assert (await taken.drain(attempts=1))["a"]["state"] == "merged"

    (prompt,) = taken.prompts("a")
    assert "mine:BROKEN" in prompt
    assert "kept" in taken.files()


async def test_a_text_on_return_goes_to_an_agent(taken):
    taken.commit_on("treadle/a", {"kept": ""})
    await taken.person.return_("a", "Finish the rest.")
    await taken.drain()
    assert "Finish the rest." in taken.prompts("a")[0]
    assert taken.files() == {"base.txt", "kept", "mine"}


async def test_a_branch_with_no_work_is_not_taken_for_no_change(taken):
    await taken.person.return_("a")
    assert (await taken.drain())["a"]["state"] == "merged"


async def test_a_branch_that_was_rebased_lands_only_its_own_change(taken):
    taken.commit_on("treadle/a", {"mine": "by hand\n"})
    taken.commit({"meanwhile": "1\n"})
    taken.git("rebase", "-q", "main", "treadle/a")
    taken.git("switch", "-q", "main")
    taken.commit({"meanwhile": "2\n"})
    await taken.person.return_("a")
    await taken.drain()
    assert taken.git("show", "main:meanwhile", "main:mine") == "2\nby hand"


async def test_a_loop_that_starts_on_a_taken_branch_still_lands_on_the_target(shop):
    await shop.drain()
    shop.add(a="true", b="touch b")
    await shop.person.take("a")
    shop.git("switch", "-q", "treadle/a")
    await shop.drain()
    assert shop.landed() == ["b"]


async def test_done_frees_the_tasks_that_come_after_it(taken):
    taken.add(later="touch later", after=["a"])
    ends = []

    @hook(TaskEnd)
    async def listen(api, e, next):
        ends.append((e.task_id, e.state))

    await taken.person.done("a")
    await taken.drain(work, listen)

    assert ends == [("a", "done"), ("later", "merged")]


async def test_a_branch_with_other_commits_is_never_overwritten(shop):
    shop.add(a="touch a")
    await shop.drain(review=True)
    shop.git("branch", "treadle/a")
    shop.commit_on("treadle/a", {"precious": ""})
    with pytest.raises(Refused, match="Rename or delete it"):
        await shop.person.take("a")
    assert shop.states() == {"a": "review"}


async def test_a_task_can_be_taken_again_after_an_agent_went_on_with_it(taken):
    taken.commit_on("treadle/a", {"kept": ""})
    await taken.person.return_("a", "Go on.")
    await taken.drain(review=True)
    await taken.person.take("a")
    assert taken.files("treadle/a") == {"base.txt", "kept", "mine"}


async def test_return_without_the_branch_says_how_to_make_it(taken):
    taken.git("branch", "-D", "treadle/a")
    with pytest.raises(Refused, match="git branch treadle/a main"):
        await taken.person.return_("a")


async def test_a_commit_on_a_parked_tasks_ref_is_used_after_an_answer(shop):
    shop.add(a="Ask.")

    def script(prompt):
        yield Call("Bash", command="echo more >> draft")
        if "The answer" not in prompt:
            yield Call("ask_user", question="Which?")

    ref = (await shop.drain(script))["a"]["ref"]
    shop.git("switch", "-q", "--detach", ref)
    shop.git("update-ref", ref, shop.commit({"mine": ""}))
    shop.git("switch", "-q", "main")
    await shop.person.answer("a", "That one.")
    await shop.drain(script)

    assert shop.files() == {"base.txt", "draft", "mine"}


async def test_work_can_be_returned_from_its_own_branch_before_any_loop_has_run(taken):
    taken.git("switch", "-q", "treadle/a")
    taken.commit({"by-hand": ""})
    await taken.person.return_("a")
    await taken.drain()
    assert (taken.files(), taken.prompts("a")) == ({"base.txt", "by-hand"}, [])


async def test_an_amended_commit_on_the_ref_counts_as_a_persons(shop):
    shop.add(a="touch a")
    ref = (await shop.drain(review=True))["a"]["ref"]
    shop.git("switch", "-q", "--detach", ref)
    shop.write({"a": "amended"})
    shop.git("commit", "-qa", "--amend", "--no-edit")
    shop.git("update-ref", ref, "HEAD")
    with pytest.raises(Refused, match="treadle task take a"):
        await shop.person.approve("a")


async def test_take_says_what_the_branch_lacks(shop):
    shop.add(a="mkdir .GIT; touch .GIT/x fine # hang")
    async with shop.factory() as factory, anyio.create_task_group() as group:
        group.start_soon(factory.run)
        await until(lambda: shop.records("tool.result"))
        await shop.person.take("a")
        group.cancel_scope.cancel()
    assert ".GIT" in shop.tasks()["a"]["reason"]


async def test_with_resume_an_agent_that_was_ended_by_take_goes_on_in_its_conversation(shop):
    shop.add(a="touch draft # hang")
    async with shop.running(resume=True):
        await until(lambda: shop.records("tool.result"))
        await shop.person.take("a")
        await shop.person.return_("a", "Go on.")
        await until(lambda: len(shop.records("agent.spawn")) == 2)
    first, second = shop.records("agent.spawn")
    assert second["resumeFrom"] == first["agentId"]
