"""What commit 52ed918 stored opens whole and finishes. tests/data/format-1/record.py describes each state."""

import json
from operator import itemgetter

import pytest

from support.format1 import STATES, TASK_LIST, old_status, restore

QUESTION = "Which colour should it be?"
LISTENER = """\
import treadle

@treadle.on("task.end")
async def listen(api, e, next):
    api.observe("heard", taskId=e.task_id, state=e.state, commit=e.commit)
    await next(e)

@treadle.on("task.merge")
async def review(api, e, next):
    api.observe("reviewed", taskId=e.task_id)
    return await next(e)
"""


class Upgraded:
    """A restored state, driven through the command alone, with a plugin that records what it hears."""

    def __init__(self, name, root, postgres):
        self.shop = restore(name, root, postgres)
        self.before = {task["id"]: task for task in old_status(name, self.shop, postgres)}
        self.target = root / "remote.git" if postgres else self.shop.repo
        (root / "listener.py").write_text(LISTENER)
        with (self.shop.repo / "treadle.toml").open("a") as config:
            config.write('[plugins."../listener.py"]\n')

    def run(self, *args, code=0):
        done = self.shop.treadle(*args)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def status(self):
        return {task["id"]: task for task in json.loads(self.run("status", "--json"))}

    def show(self, file):
        return self.shop.git("show", f"main:{file}", cwd=self.target).splitlines()

    def heard(self):
        return sorted(map(itemgetter("taskId", "state", "commit"), self.shop.records("heard")))

    def finish(self, unmerged=None):
        """Run the loop, and check what holds for every state. All tasks but `unmerged` must land once."""
        self.run("factory", "--until-idle")
        tasks = self.status()
        states = {name: task["state"] for name, task in tasks.items()}
        assert states == dict.fromkeys(self.before, "merged") | (unmerged or {})
        merged = [name for name, state in states.items() if state == "merged"]
        assert sorted(self.shop.landed(self.target)) == sorted(merged)
        for name in merged:
            message = self.shop.git("log", "-1", "--format=%B", tasks[name]["commit"], cwd=self.target)
            assert f"Treadle-Task: {name}" in message.splitlines()
        assert not self.shop.leftovers()
        assert not self.shop.records("hook.error")
        return tasks


@pytest.fixture(params=["sqlite", "postgresql"])
def upgrade(request, tmp_path):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    return lambda name: Upgraded(name, tmp_path, postgres)


def merge_notices(tasks, names):
    return [(name, "merged", tasks[name]["commit"]) for name in sorted(names)]


@pytest.mark.parametrize("name", STATES)
def test_it_opens_whole(upgrade, name):
    old = upgrade(name)

    tasks = old.status()

    assert list(tasks) == list(old.before)
    kept = itemgetter("text", "attempts", "ref", "commit", "cost")
    for task_id, before in old.before.items():
        assert kept(tasks[task_id]) == kept(before)
        allowed = ("working", "queued") if before["state"] == "working" else (before["state"],)
        assert tasks[task_id]["state"] in allowed


def test_each_task_still_says_why_it_waits(upgrade):
    reasons = {name: task["reason"] for name, task in upgrade("at-rest").status().items()}

    assert QUESTION in reasons["asking"]
    assert "BROKEN" in reasons["failed"]
    assert "failed" in reasons["behind"]
    assert "treadle resume" in reasons["answered"]


def test_importing_the_list_again_adds_nothing(upgrade):
    old = upgrade("at-rest")

    assert old.run("task", "import", TASK_LIST) == ""
    assert list(old.status()) == list(old.before)


def test_the_pause_still_holds(upgrade):
    old = upgrade("at-rest")
    started = old.shop.records("task-start")

    old.run("factory", "--until-idle", code=1)

    assert old.shop.records("task-start") == started
    assert old.shop.landed(old.target)[-1] == "held"


def test_a_queue_at_rest_goes_on_from_all_that_was_stored(upgrade):
    old = upgrade("at-rest")
    old.run("resume")
    old.run("task", "answer", "asking", "Make it blue.")
    old.run("task", "retry", "failed")

    tasks = old.finish({"same": "no-change", "dropped": "cancelled", "unheard": "cancelled"})

    for name, answer in {"answered": "Make it green.", "asking": "Make it blue."}.items():
        assert QUESTION in old.shop.prompts(name)[-1]
        assert answer in old.shop.prompts(name)[-1]
        assert old.show(name) == ["more"] * 2
    assert "BROKEN" in old.shop.prompts("failed")[-1].partition("\n")[2]
    assert old.show("failed") == old.show("behind") == ["try"] * 3
    assert len(old.shop.prompts("held")) == 1
    assert [task["cost"] for task in tasks.values()] == [task["cost"] for task in old.before.values()]
    waited = [name for name, task in old.before.items() if task["state"] in ("queued", "parked", "merging")]
    assert old.heard() == sorted([*merge_notices(tasks, waited), ("unheard", "cancelled", None)])


def test_killed_in_mid_attempt_the_unsaved_work_is_salvaged(upgrade):
    old = upgrade("mid-attempt")

    tasks = old.finish()

    assert old.show("unsaved") == ["more", "more"]
    assert old.show("base.txt") == ["base", "more", "more"]
    assert old.show("saved") == ["first", "later", "later"]
    assert {name: task["attempts"] for name, task in tasks.items()} == {"unsaved": 1, "saved": 2, "next": 1}
    assert old.heard() == merge_notices(tasks, tasks)


def test_killed_in_mid_review_the_review_runs_again_but_not_the_agent(upgrade):
    old = upgrade("mid-review")

    tasks = old.finish()

    assert len(old.shop.prompts("reviewed")) == 1
    assert old.show("reviewed") == ["once"]
    assert [record["taskId"] for record in old.shop.records("reviewed")] == ["reviewed", "next"]
    assert old.heard() == merge_notices(tasks, tasks)


def test_killed_in_mid_landing_the_commit_on_the_target_is_the_tasks(upgrade):
    old = upgrade("mid-landing")
    tip = old.shop.git("rev-parse", "main", cwd=old.target)

    tasks = old.finish()

    assert tasks["landing"]["commit"] == tip
    assert len(old.shop.prompts("landing")) == 1
    assert old.heard() == merge_notices(tasks, tasks)


def test_killed_in_mid_notice_the_notice_is_raised_again(upgrade):
    old = upgrade("mid-notice")

    tasks = old.finish()

    assert old.heard() == merge_notices(tasks, ["noticed", "next"])
