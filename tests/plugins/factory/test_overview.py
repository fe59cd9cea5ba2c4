"""The queries behind a page that stays open: `overview` and `stamp`."""

import time
from datetime import UTC, datetime

import pytest

from support.factory import Shop
from support.postgres import running_server
from treadle_plugins import Refused
from treadle_plugins.factory.store.schema import needs, tasks, workers
from treadle_plugins.factory.tasks.model import PendingCall
from treadle_plugins.factory.tasks.reasons import Reason

ROWS = {
    "asks": {"state": "working", "job": "j", "calls": (PendingCall("c", "Bash", "May I?"),), "since": 3},
    "answered": {"state": "working", "job": "k", "calls": (PendingCall("c", "Bash", "May I?", "yes"),)},
    "checked": {"state": "checking", "since": 1},
    "blocked": {"state": "merging", "reason": Reason("overlap"), "since": 2},
    "lands": {"state": "merging"},
    "review": {"state": "review", "since": 1},
    "later": {"state": "queued"},
    "urgent": {"state": "queued", "priority": 5},
    **{f"m{n}": {"state": "merged", "since": n * 100, "cost": 0.5} for n in range(5)},
}


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def filled(request, tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("overview"))
    if request.param == "sqlite":
        yield fill(shop)
    else:
        with running_server() as server:
            shop.url = server.url
            yield fill(shop)


def fill(shop):
    with shop.database() as database, database.writing() as db:
        for task_id, row in ROWS.items():
            db.execute(tasks.insert().values(id=task_id, **row))
        db.execute(needs.insert().values(task="later", needed="review"))
        db.execute(workers.insert().values(id="w", alive_until=time.time() + 1e6))
    return shop


def ids(view):
    return {name: [task["id"] for task in group["tasks"]] for name, group in view["groups"].items()}


async def test_each_task_is_in_one_group_and_in_its_order(filled):
    assert ids(await filled.person.overview()) == {
        "needs_person": ["review", "blocked", "asks"],
        "under_way": ["answered", "checked", "lands"],
        "queued": ["urgent", "later"],
        "finished": ["m4", "m3", "m2", "m1", "m0"],
    }


async def test_it_says_of_each_task_what_status_says(filled):
    view, status = await filled.person.overview(), filled.tasks()
    for task in (task for group in view["groups"].values() for task in group["tasks"]):
        assert status[task["id"]].items() <= task.items()


async def test_since_narrows_the_finished_but_not_the_totals(filled):
    view = await filled.person.overview(since=datetime.fromtimestamp(300, UTC), limit=1)
    assert (view["groups"]["finished"]["count"], view["counts"]["merged"], view["cost"]) == (2, 5, 2.5)


@pytest.mark.parametrize(("skip", "page"), [(2, ["m2", "m1"]), (40, ["m0"])])
async def test_a_page_past_the_end_is_the_last_one(filled, skip, page):
    assert ids(await filled.person.overview(limit=2, skip={"finished": skip}))["finished"] == page


@pytest.mark.parametrize("given", [{"limit": 0}, {"skip": {"landed": 1}}])
async def test_a_page_that_cannot_be_is_refused(shop, given):
    with pytest.raises(Refused):
        await shop.person.overview(**given)


@pytest.mark.parametrize(
    "change",
    [
        tasks.update().where(tasks.c.id == "asks").values(progress="At the gate"),
        tasks.update().where(tasks.c.id == "asks").values(cost=1),
        tasks.update().where(tasks.c.id == "asks").values(calls=()),
        workers.update().values(alive_until=0),
    ],
    ids=["progress", "cost", "calls", "the loop's death"],
)
async def test_the_stamp_follows_what_gives_a_loop_no_work(shop, change):
    before = await fill(shop).person.stamp()
    assert await shop.person.stamp() == before
    with shop.database() as database, database.writing() as db:
        db.execute(change)
    assert await shop.person.stamp() != before


async def test_a_diff_of_other_work_than_was_asked_for_is_refused(shop):
    with pytest.raises(Refused, match="by now"):
        await fill(shop).person.diff("review", commit="abcdef")
