"""A person speaks to a running agent, answers its calls, and changes what waits."""

import pytest

from support import until
from support.engines import hook
from support.factory import wait_for
from support.factory_agent import work
from treadle.testing import Call, Say
from treadle_plugins import Approve, Gate, Refused, TaskMerge


def listener(flag):
    """Works until the flag is there, and then writes down all that it has been told."""

    def script(prompt):
        heard = [prompt, (yield Call("Bash", command=wait_for(flag)))]
        while True:
            yield Call("Write", file_path="heard", content="\n".join(heard))
            heard.append((yield Say("Done.")))

    return script


async def test_a_message_reaches_the_running_agent_in_its_conversation(shop):
    shop.add(a="Listen.")
    async with shop.running(listener(shop.root / "go")):
        await until(lambda: shop.records("tool.call"))
        await shop.person.send("a", "Use tabs.")
        await until(lambda: shop.records("session.send"))
        (shop.root / "go").touch()
        await until(shop.landed)
    assert "Use tabs." in shop.git("show", "main:heard")
    assert len(shop.records("agent.spawn")) == 1


async def test_a_message_during_the_gate_is_read_before_anything_lands(shop):
    shop.add(a="Listen.")
    gate = Gate(commands=[f"test ! -e heard || {{ {wait_for(shop.root / 'go')}; }}"])
    async with shop.running(listener(shop.repo), gate=gate):
        await until(lambda: len(shop.records("gate-start")) == 2)
        await shop.person.send("a", "Use tabs.")
        await until(lambda: shop.records("session.send"))
        (shop.root / "go").touch()
        await until(shop.landed)
    assert "Use tabs." in shop.git("show", "main:heard")


async def test_a_message_after_the_agent_has_ended_goes_to_another(shop):
    shop.add(a="touch a")

    @hook(TaskMerge, budget=60)
    async def meanwhile(api, e, next):
        if len(shop.prompts("a")) == 1:
            await shop.person.send("a", "One more thing.")
        return await next(e)

    assert (await shop.drain(work, meanwhile, attempts=1))["a"]["state"] == "merged"
    assert "One more thing." in shop.prompts("a")[1]


async def test_a_message_for_a_queued_task_is_in_its_first_prompt(shop):
    shop.add(a="touch a")
    await shop.person.send("a", "Use tabs.")
    await shop.drain()
    (prompt,) = shop.prompts("a")
    assert "Use tabs." in prompt


async def test_status_shows_an_agents_progress(shop):
    shop.add(a="Work.")

    def script(prompt):
        yield Call("record_progress", message="Found the cause.")
        yield Call("Bash", command=wait_for(shop.root / "never"))

    async with shop.running(script):
        await until(
            lambda: shop.tasks()["a"]["progress"] == "Found the cause.; 2 tool calls, the last to Bash"
        )


@pytest.mark.parametrize(("answer", "state"), [("yes", "merged"), ("no", "no-change")])
async def test_a_call_that_waits_for_approval_is_answered_from_elsewhere(shop, answer, state):
    shop.add(a="touch a")
    async with shop.running(work, Approve(tools=["Bash"])):
        await until(lambda: shop.tasks()["a"]["calls"])
        waiting = shop.tasks()["a"]
        assert waiting["needs_person"]
        assert "touch a" in waiting["reason"]
        assert f"answer a {answer} --call {waiting['calls'][0]['id']}`" in waiting["reason"]
        await shop.person.answer("a", answer)
        await until(lambda: shop.states()["a"] == state)
    assert not shop.tasks()["a"]["calls"]


async def test_an_answer_to_the_call_of_a_dead_loop_reaches_the_next_agent(shop):
    shop.configure()
    with (shop.repo / "treadle.toml").open("a") as settings:
        settings.write('[plugins.approve]\ntools = ["Bash"]\n')
    shop.add(a="touch a")
    with shop.worker():
        await until(lambda: shop.tasks()["a"]["calls"])
    await shop.person.answer("a", "No. Write it down instead.")
    await until(lambda: not shop.processes())
    await shop.drain()
    assert "The answer: No. Write it down instead." in shop.prompts("a")[-1]


async def test_a_call_that_nobody_answers_in_time_leaves_the_status(shop):
    shop.add(a="touch a")
    found = await shop.drain(work, Approve(tools=["Bash"], timeout=0.5))
    assert (found["a"]["state"], found["a"]["calls"]) == ("no-change", [])


async def test_edits_decide_the_order_and_the_text(shop):
    shop.add(a="touch a", b="touch b", c="touch c")
    await shop.person.edit("c", priority=5, text="touch reworded")
    await shop.person.edit("a", after="b")
    await shop.drain(slots=1)
    assert shop.landed() == ["c", "b", "a"]
    assert "reworded" in shop.files()


async def test_the_text_of_a_running_task_cannot_change_under_its_agent(shop):
    shop.add(a="true # hang")
    async with shop.running():
        await until(lambda: shop.records("tool.result"))
        with pytest.raises(Refused, match="treadle task send a TEXT"):
            await shop.person.edit("a", text="Other.")


async def test_a_tasks_model_and_labels_reach_its_agent(shop):
    (shop.root / "other.py").write_text(
        "from treadle.testing import Call\ndef model(prompt): yield Call('Bash', command='touch other')"
    )
    shop.add(
        a="touch a", fields={"model": f"script:{shop.root}/other.py:model", "labels": ["team=web", "task=x"]}
    )
    await shop.drain()
    assert shop.files() == {"base.txt", "other"}
    assert shop.records("agent.spawn")[0]["labels"] == {"team": "web", "task": "a", "attempt": 1}


async def test_a_backend_that_does_not_exist_parks_only_its_task(shop):
    shop.add(typo="touch typo", fields={"backend": "cluade"})
    shop.add(fine="touch fine")
    found = await shop.drain()
    assert shop.states() == {"typo": "parked", "fine": "merged"}
    assert "cluade" in found["typo"]["reason"]


@pytest.mark.parametrize("resume", [True, False])
async def test_only_with_resume_does_a_rejected_task_go_on_in_its_conversation(shop, resume):
    shop.add(a="echo more >> a")
    await shop.drain(review=True, resume=resume)
    await shop.person.reject("a", "Again.")
    await shop.drain(resume=resume)
    first, second = shop.records("agent.spawn")
    assert second.get("resumeFrom") == (first["agentId"] if resume else None)
    assert "Again." in shop.prompts("a")[1]
    assert shop.landed() == ["a"]


async def test_a_conversation_that_is_gone_costs_no_attempt(shop):
    shop.add(a="echo more >> a")
    await shop.drain(review=True, resume=True)
    await shop.person.reject("a", "Again.")
    shop.git("clean", "-xfd")
    assert (await shop.drain(resume=True, attempts=1))["a"]["state"] == "merged"


async def test_a_running_loop_goes_on_after_git_clean(shop):
    shop.add(a="touch a")
    async with shop.running():
        await until(lambda: shop.states()["a"] == "merged")
        shop.git("clean", "-xfd")
        shop.add(b="touch b")
        await until(lambda: shop.states()["b"] == "merged")
