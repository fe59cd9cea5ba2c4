"""The factory's part of `treadle report`, with its queue and from a log alone."""

import shutil
from collections import Counter

import pytest

from support.board import by_a_person
from support.logs import command, line, write_log
from support.reports import call, cards, complete, data, troubles
from treadle_plugins.factory.store.schema import tasks


def state(at, task_id, name, reason=""):
    return line(at, "task-state", "factory", taskId=task_id, state=name, reason=reason)


def a_bad_attempt(at, task_id):
    agent = f"{task_id}{at}"
    return "".join(
        [
            line(at, "task-start", "factory", taskId=task_id),
            line(at, "turn.start", agentId=agent, text="", labels={"task": task_id}),
            call(at + 1, at + 1, agent, deny="No."),
            complete(at + 2, agent, "gate_failed"),
            state(at + 3, task_id, "parked", "It failed."),
        ]
    )


def listed(log, *options):
    (lead,) = data(log, *options)["leads"]
    return {section["title"]: [item["id"] for item in section["items"]] for section in lead["sections"]}


@pytest.fixture
def busy(shop):
    """Tasks in several states, none of which a loop has seen."""
    shop.add(waits="a", dropped="b", mine="c", gone="d")
    shop.add(proposed="e", fields={"parked": True})
    for name, task_id in (("cancel", "dropped"), ("take", "mine"), ("done", "gone")):
        by_a_person(shop, name, task_id)
    return shop


@pytest.mark.parametrize("has_queue", [True, False])
def test_the_counts_are_those_of_status(busy, tmp_path, has_queue):
    log = busy.state if has_queue else shutil.copy(busy.state / "log.jsonl", tmp_path)
    counts = Counter(busy.states().values())
    assert cards(tmp_path / log)["Tasks"] == ("5", {name: str(n) for name, n in counts.items()})


def test_the_queue_is_believed_over_a_log_that_missed_something(busy):
    with busy.database() as database, database.writing() as db:  # As another machine's worker would.
        db.execute(tasks.update().where(tasks.c.id == "waits").values(state="merged"))
    assert "queued" not in cards(busy.state)["Tasks"][1]


def test_work_in_review_comes_with_its_diff(shop):
    shop.add(change="Change it")
    base, work = shop.git("rev-parse", "main"), shop.commit({"new.txt": "A new line\n"})
    with shop.database() as database, database.writing() as db:
        db.execute(tasks.update().values(state="review", base=base, work=work))
    (item,) = data(shop.state)["leads"][0]["sections"][0]["items"]
    assert [block["text"].splitlines()[-1] for block in item["blocks"] if block["is_diff"]] == ["+A new line"]


def test_a_report_makes_no_queue(shop):
    shop.state.mkdir()
    assert listed(write_log(shop.state, state(0, "t", "review")))["Needs you"] == ["t"]
    assert not (shop.repo / ".git/treadle").exists()


def test_a_queue_that_cannot_be_read_is_named_and_the_log_stands_in(busy):
    busy.write({"treadle.toml": "[broken"})
    (lead,) = data(busy.state)["leads"]
    assert "not valid TOML" in lead["note"]
    assert lead["counts"]["taken"][0] == 1


def test_since_leaves_out_tasks_that_finished_before_but_none_that_is_open(tmp_path):
    log = write_log(
        tmp_path, state(0, "old", "merged"), state(1, "open", "parked"), state(7200, "new", "merged")
    )
    assert listed(log, "--since", "2026-01-01T01:00Z") == {"Needs you": ["open"], "Finished": ["new"]}


@pytest.mark.parametrize(
    ("later", "left"),
    [
        ([], ["tool.result", "turn.complete", "task-state"]),
        ([line(9, "command", "factory", command="retry", taskId="t")], ["tool.result"]),
        ([a_bad_attempt(10, "t")], ["tool.result", "tool.result", "turn.complete", "task-state"]),
        ([state(9, "t", "review")], ["tool.result"]),
        ([state(9, "t", "merged")], []),
        ([state(9, "t", "cancelled")], []),
        ([line(8, "hook.error", taskId="t", error="Bug"), state(9, "t", "merged")], ["hook.error"]),
    ],
    ids=["parked", "retried", "parked again", "in review", "merged", "cancelled", "a plugin broke"],
)
def test_what_is_settled_is_not_worth_a_look(tmp_path, later, left):
    log = write_log(tmp_path, a_bad_attempt(0, "t"), *later)
    assert [record["check"] for record in troubles(log)] == left


@pytest.mark.parametrize(("gated", "count"), [("open", 1), ("landed", 0)])
def test_a_red_merge_is_worth_a_look_only_while_a_task_of_it_is_open(tmp_path, gated, count):
    about = {"agentId": None, "purpose": "merge", "taskIds": [gated]}
    ended = {"result": "fail", "command": "make", "exitCode": 1, "secs": 1, "waitSecs": 0, "output": ""}
    log = write_log(
        tmp_path,
        line(0, "gate-start", "gate", cwd="/", **about),
        line(1, "gate-end", "gate", **ended, **about),
        state(2, "landed", "merged"),
        state(2, "open", "queued"),
    )
    assert len(troubles(log)) == count


@pytest.mark.parametrize(("later", "count"), [("", 1), (line(1, "task-start", "factory", taskId="t"), 0)])
def test_a_hold_is_worth_a_look_until_work_goes_on(tmp_path, later, count):
    assert (
        len(troubles(write_log(tmp_path, line(0, "hold", "factory", reason="A rate limit"), later))) == count
    )


def test_the_log_words_a_tasks_state(tmp_path):
    assert (
        "t parked, It asks: Why?"
        in command("log", write_log(tmp_path, state(0, "t", "parked", "It asks: Why?"))).out
    )
