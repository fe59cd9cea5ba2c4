"""Tasks that conflict on a path take turns at it."""

import pytest

from support import until
from support.factory import wait_for
from treadle.testing import Call
from treadle_plugins import Gate


def adds_a_line(hold=lambda name: "true"):
    def script(prompt):
        name = prompt.split()[0]
        if "conflicts with the target" in prompt:
            yield Call("Bash", command=f"{hold(name)}; sed -i '/^[<=>]/d' CHANGES")
        elif name.startswith("t"):
            yield Call("Bash", command=f"echo {name} >> CHANGES")
        else:
            yield Call("Bash", command=f"touch {name}")

    return script


@pytest.mark.timeout(600)
async def test_sixteen_tasks_on_one_changelog_all_land_by_thirty_two_runs(shop):
    shop.commit({"CHANGES": ""})
    names = [f"t{n}" for n in range(16)]
    shop.add(**{name: name for name in names})

    await shop.drain(adds_a_line(), slots=4)

    assert sorted(shop.git("show", "main:CHANGES").split()) == sorted(names)
    assert len(shop.records("agent.spawn")) <= 32


async def test_no_later_task_overtakes_the_one_that_is_mended_and_others_are_not_held_up(shop):
    shop.commit({"CHANGES": ""})
    shop.add(t1="t1", t2="t2", t3="t3")
    await shop.drain(adds_a_line(), review=True)
    await shop.person.approve(["t1", "t2", "t3"])

    async with shop.running(adds_a_line(lambda name: wait_for(shop.root / "go")), slots=4):
        await until(lambda: len(shop.prompts("t2")) == 2)
        shop.add(t4="t4", other="other")
        await until(
            lambda: [task["causes"][:1] for task in shop.tasks().values()][2:] == [["turn"], ["turn"], []]
        )
        assert shop.landed() == ["t1", "other"]
        assert "where t2 is mended first" in shop.tasks()["t4"]["reason"]
        (shop.root / "go").touch()
        await until(lambda: len(shop.landed()) == 5)

    assert shop.git("show", "main:CHANGES").split() == ["t1", "t2", "t3", "t4"]


async def test_a_task_that_is_stopped_gives_up_its_turn(shop):
    shop.commit({"CHANGES": ""})
    shop.add(t1="t1", t2="t2", t3="t3")
    await shop.drain(adds_a_line(), review=True)
    await shop.person.approve(["t1", "t2", "t3"])

    async with shop.running(adds_a_line(lambda name: "sleep 600" if name == "t2" else "true")):
        await until(lambda: len(shop.prompts("t2")) == 2)
        await shop.person.cancel("t2")
        await until(lambda: shop.landed() == ["t1", "t3"])


async def test_with_merge_union_a_changelog_needs_no_second_agent(shop):
    shop.commit({"CHANGES": "", ".gitattributes": "CHANGES merge=union\n"})
    shop.add(t1="t1", t2="t2")
    await shop.drain(adds_a_line(), review=True)
    await shop.person.approve(["t1", "t2"])
    await shop.drain(adds_a_line())
    assert (shop.landed(), len(shop.records("agent.spawn"))) == (["t1", "t2"], 2)


async def test_a_task_that_mends_a_red_target_does_not_wait_for_a_turn_that_cannot_begin(shop):
    shop.commit({"CHANGES": "1\n2\n3\n4\n5\n6\n"})
    shop.add(conflicting="sed -i s/1/one/ CHANGES", mender="sed -i s/6/six/ CHANGES; touch cure")
    async with shop.running(gate=Gate(commands=["test -e cure -o ! -e flaw"]), review=True):
        await until(lambda: set(shop.states().values()) == {"review"})
        shop.commit({"flaw": "", "CHANGES": "first\n2\n3\n4\n5\n6\n"})
        await shop.person.approve("conflicting")
        await until(lambda: shop.records("hold"))
        await shop.person.approve("mender")
        await until(lambda: shop.landed() == ["mender"])
