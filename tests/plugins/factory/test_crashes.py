"""`kill -9` at any moment. TREADLE_LONG=1 runs the long test, and TREADLE_SEED picks other moments."""

import os
import random
import subprocess
from collections import Counter

import anyio
import pytest

from support import until
from support.factory import GATE

LONG = pytest.mark.skipif(not os.environ.get("TREADLE_LONG"), reason="set TREADLE_LONG=1")
# A kill comes a random time after one of these records, so it reaches each stage on any machine.
STAGES = [
    "engine.start",
    "target",
    "task-start",
    "tool.call",
    "task-save",
    "turn.complete",
    "batch",
    "batch",
    "land",
]


VERDICTS = ("approve", "reject", "take")


class Reviewer:
    """Approves, rejects or takes each task in turn the first time, and approves it after that."""

    def __init__(self, shop):
        self.shop, self.first_verdicts, self.may_rest = shop, {}, False

    async def keep_acting(self):
        self.may_rest = False
        while not self.may_rest:
            await self.act()
            await anyio.sleep(0.1)

    async def act(self):
        """Gives whether there was anything to do."""
        person, acted = self.shop.person, False
        for name, task in self.shop.tasks().items():
            if task["review"] and name not in self.first_verdicts and task["state"] != "queued":
                verdict = VERDICTS[int(name[1:]) % 4 - 1]
                if verdict == "take":  # It is taken in whatever state it is found, often from its agent.
                    await person.take(name)
                    await person.return_(name, "Write it whole.")
                elif task["state"] == "review":
                    await (person.approve(name) if verdict == "approve" else person.reject(name, "Again."))
                else:
                    continue
                self.first_verdicts[name], acted = verdict, True
            elif task["state"] == "review":
                await person.approve(name)
                acted = True
        return acted


@pytest.mark.parametrize(
    ("count", "kills"), [(5, 3), pytest.param(30, 25, marks=[LONG, pytest.mark.timeout(1800)])]
)
async def test_killed_at_random_each_task_lands_once_and_every_tip_passes(shop, count, kills):
    rng = random.Random(int(os.environ.get("TREADLE_SEED", 5)))
    shop.configure(slots=3, setup=["true"])  # with a `setup`, every landing has a gate of its own
    reviewer = Reviewer(shop)
    names = [f"t{n}" for n in range(count)]
    names_alone = []
    stages = rng.sample(STAGES * 3, kills)

    for kill, stage in enumerate(stages):
        # Fed as it goes, so that every kill meets work under way.
        fresh = names[kill * count // kills : (kill + 1) * count // kills]
        for name in fresh:
            text = f"echo BROKEN > {name}; sleep 0.1; echo {name} > {name}"
            shop.add(**{name: text}, fields={"review": int(name[1:]) % 4 != 0})
        # This one needs no person, so the loop is sure to pass through every stage.
        names_alone.append(f"alone{kill}")
        shop.add(**{names_alone[-1]: f"echo {names_alone[-1]} > {names_alone[-1]}"})
        seen = len(shop.records(stage))
        async with anyio.create_task_group() as group:
            with shop.worker() as worker:
                group.start_soon(reviewer.keep_acting)
                await until(lambda stage=stage, seen=seen: len(shop.records(stage)) > seen, 120)
                await anyio.sleep(rng.random() ** 3 / 2)
                assert worker.poll() is None, shop.output
            reviewer.may_rest = True
        print(f"kill {kill + 1}, after {stage}: {Counter(shop.states().values())}")
        await until(lambda: not shop.processes())
        assert shop.git("status", "--porcelain") == ""
    while True:
        done = shop.treadle("factory", "--until-idle")
        assert done.returncode == 0, done.stdout + done.stderr
        if not await reviewer.act():
            break

    print(f"commands: {Counter(r['command'] for r in shop.records('command'))}")
    assert sorted(shop.landed()) == sorted([*names, *names_alone])
    assert set(reviewer.first_verdicts.values()) == set(VERDICTS)
    for name, task in shop.tasks().items():
        verdict = reviewer.first_verdicts.get(name)
        assert task["state"] == "merged"
        assert verdict == "take" or task["attempts"] == (2 if verdict == "reject" else 1)
        states = [entry["state"] for entry in (await shop.person.show(name))["history"]]
        last_run = len(states) - states[::-1].index("working")
        assert ("review" in states[last_run:]) == task["review"]
        assert shop.git("show", "--name-only", "--format=", task["commit"]) == name
        assert shop.git("show", f"main:{name}") == name
    assert not shop.leftovers()
    assert not shop.processes()
    shop.git("fsck", "--no-dangling")
    for tip in shop.git("log", "-g", "--format=%H", "main").split():
        shop.git("checkout", "-q", tip)
        assert subprocess.run(["sh", "-c", GATE], cwd=shop.repo).returncode == 0


async def test_killed_in_mid_landing_the_checkout_is_whole_and_interrupted_work_goes_on(shop):
    shop.configure()
    shop.add(
        busy="echo more >> busy # hang",
        landing=f"until [ -e {shop.root}/ready ]; do sleep 0.1; done; touch x",
    )
    # Git runs a file's filter while it moves the checkout, with the branch locked.
    hold = f"touch {shop.root}/caught; until [ -e {shop.root}/go ]; do sleep 0.05; done; cat"
    shop.git("config", "filter.hold.smudge", hold)
    shop.write({".git/info/attributes": "x filter=hold\n"})

    with shop.worker():
        await until(lambda: shop.records("tool.result"))
        (shop.root / "ready").touch()
        await until((shop.root / "caught").exists)
    (shop.root / "go").touch()
    await until(lambda: not shop.processes())

    assert shop.landed() == ["landing"]
    assert shop.git("status", "--porcelain") == ""
    assert shop.states() == {"busy": "working", "landing": "merging"}
    await shop.drain()
    assert shop.landed() == ["landing", "busy"]
    assert (shop.repo / "busy").read_text() == "more\nmore\n"
    assert len(shop.prompts("landing")) == 1


async def test_killed_in_review_the_agents_work_is_not_paid_for_twice(shop):
    shop.configure()
    review = 'import anyio, treadle\n@treadle.on("task.merge", budget=170)\nasync def hold(api, e, next):\n'
    (shop.root / "review.py").write_text(
        f'{review}    api.observe("reviewing")\n    await anyio.sleep(160)\n'
    )
    with (shop.repo / "treadle.toml").open("a") as config:
        config.write('[plugins."../review.py"]\n')
    shop.add(task="touch task")

    with shop.worker():
        await until(lambda: shop.records("reviewing"))
    await shop.drain()

    assert shop.landed() == ["task"]
    assert len(shop.prompts("task")) == 1
