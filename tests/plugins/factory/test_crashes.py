"""`kill -9` at any moment. TREADLE_LONG=1 runs the long test, and TREADLE_SEED picks other moments."""

import os
import random
import subprocess

import anyio
import pytest

from support import until
from support.factory import GATE

LONG = pytest.mark.skipif(not os.environ.get("TREADLE_LONG"), reason="set TREADLE_LONG=1")


@pytest.mark.parametrize(
    ("count", "kills"), [(6, 3), pytest.param(30, 25, marks=[LONG, pytest.mark.timeout(1800)])]
)
async def test_killed_at_random_each_task_lands_once_and_every_tip_passes(shop, count, kills):
    rng = random.Random(int(os.environ.get("TREADLE_SEED", 1)))
    shop.configure(slots=3)
    names = [f"t{n}" for n in range(count)]
    shop.add(**{name: f"echo BROKEN > {name}; sleep 0.2; echo {name} > {name}" for name in names})

    for kill in range(kills):
        seen = len(shop.records())
        with shop.worker() as worker:
            # Counted in records, so that the moments are alike on a quick machine and a slow one.
            mark = seen + rng.randrange(3, 45)
            await until(lambda mark=mark: len(shop.records()) >= mark or len(shop.landed()) == count, 120)
            await anyio.sleep(rng.random() / 5)
            assert worker.poll() is None, shop.output
        print(f"kill {kill + 1}: {len(shop.landed())} landed, after {shop.records()[-1]['check']}")
        await until(lambda: not shop.processes())
        assert shop.git("status", "--porcelain") == ""
    done = shop.treadle("factory", "--until-idle")

    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(shop.landed()) == sorted(names)
    for name, task in shop.tasks().items():
        assert (task["state"], task["attempts"]) == ("merged", 1)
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
