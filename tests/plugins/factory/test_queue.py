"""The stored queue: what it accepts, and what it lets start."""

import sqlite3
import time
from contextlib import closing

import pytest

from treadle import Engine, SetupError, TreadleError
from treadle_plugins import Factory, TaskAdd
from treadle_plugins.factory.backlog import Backlog
from treadle_plugins.factory.cli.status import listing, standings
from treadle_plugins.factory.store.database import Database, control, controls, tasks
from treadle_plugins.factory.store.ledger import Ledger
from treadle_plugins.factory.tasks.lists import read_tasks
from treadle_plugins.factory.tasks.outcome import MAX_ERRORS, Outcome

CHECKLIST = """\
# Plan
- [x] Done already
- [ ] Café menu
  with details

  ```
  - [ ] in a fence
  ```
  - [ ] Nested
* [ ] Add tests
1. [] Add tests
- [a link](x)
<!--
- [ ] Commented out
-->
Prose.
"""


@pytest.fixture
def database(tmp_path):
    with closing(Database(None, tmp_path)) as database:
        yield database


@pytest.fixture
async def ledger(tmp_path, database):
    Backlog(database).add([TaskAdd(text="One"), TaskAdd(text="Two")])
    async with Engine(run_dir=tmp_path) as engine:
        yield Ledger(engine.api, database, Factory(backoff=100, max_cost=1))


def imported(database, path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return [task_id for task_id, is_new in Backlog(database).add(read_tasks(path)) if is_new]


def test_a_checklist_is_imported_once_however_it_is_saved_or_ticked(database, tmp_path):
    path = tmp_path / "TODO.md"
    assert len(imported(database, path, CHECKLIST)) == 4
    assert [task["text"] for task in standings(database)] == [
        "Café menu\nwith details\n\n```\n- [ ] in a fence\n```",
        "Nested",
        "Add tests",
        "Add tests",
    ]
    assert not imported(database, path, "\ufeff" + CHECKLIST.replace("\n", "\r\n"))
    assert not imported(database, path, CHECKLIST.replace("é", "e\u0301"))
    assert not imported(database, path, CHECKLIST.replace("* [ ]", "* [X]"))


def test_json_lines_may_name_a_later_task(database, tmp_path):
    lines = '\ufeff{"text": "B", "id": "b", "after": 1}\r\n\r\n{"text": "A", "id": 1}\r\n{"text": "C"}'
    assert len(imported(database, tmp_path / "tasks.txt", lines)) == 3
    assert not imported(database, tmp_path / "tasks.txt", lines)
    assert standings(database)[0]["reason"] == "Waits for 1, which is queued."


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "x", "after": ["nobody"]}', "no task has the id 'nobody'"),
        ('{"text": "x", "id": "a", "after": "a"}', "cycle: a after a"),
        ('{"text": "x", "id": "a", "after": "b"}\n{"text": "y", "id": "b", "after": "a"}', "cycle"),
        ('{"text": "x", "id": "ok"}', "taken, by: Fine"),
        ('{"text": "x", "id": "a"}\n{"text": "x", "id": "a", "after": "ok"}', "after cannot change"),
        ('{"text": "x", "id": true}', ":2: an id is text or a whole number"),
        ('{"text": "x", "id": "../up"}', "cannot be an id"),
        ('{"text": "x", "id": "a.lock"}', "cannot be an id"),
        ('{"text": "x", "id": "--force"}', "cannot be an id"),
        ('{"text": "x", "aftre": "ok"}', ":2: unknown key 'aftre'"),
        ('{"text": " "}', ":2: each line must be an object with a text"),
        ('{"text": "\\u0000"}', "NUL"),
        ('{"text": "x"', ":2: Expecting"),
        pytest.param(f'{{"text": "{"x" * 100_001}"}}', "limit of 100,000", id="long"),
        pytest.param(" " * (8 << 20), "larger than the limit", id="large"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_added(database, tmp_path, line, cause):
    with pytest.raises(TreadleError, match=cause):
        imported(database, tmp_path / "tasks.jsonl", f'{{"text": "Fine", "id": "ok"}}\n{line}\n')
    assert standings(database) == []


def test_a_list_with_no_checkbox_is_not_taken_as_all_done(database, tmp_path):
    with pytest.raises(SetupError, match="no tasks"):
        imported(database, tmp_path / "TODO.md", "- Fix it\n")


@pytest.mark.parametrize(
    ("state", "command", "cause"),
    [
        ("working", lambda backlog: backlog.answer("t1", "Yes."), "only a parked task takes an answer"),
        ("parked", lambda backlog: backlog.answer("t1", " "), "the answer is empty"),
        ("working", lambda backlog: backlog.retry("t1"), "nothing to retry"),
        ("merged", lambda backlog: backlog.retry("t1"), "nothing to retry"),
        ("merged", lambda backlog: backlog.cancel("t1"), "too late to cancel"),
    ],
)
def test_a_command_that_does_not_fit_a_task_leaves_it_as_it_was(database, state, command, cause):
    with database.transaction() as db:
        db.execute(tasks.insert(), {"id": "t1", "text": "One", "state": state})
    with pytest.raises(TreadleError, match=cause):
        command(Backlog(database))
    assert standings(database)[0]["state"] == state


def test_a_newer_format_is_refused(database, tmp_path):
    with closing(sqlite3.connect(tmp_path / "factory.sqlite")) as db, db:
        assert db.execute("SELECT format FROM treadle_control").fetchall() == [(1,)]
        db.execute("UPDATE treadle_control SET format = 2")
    with pytest.raises(SetupError, match="format 2, from a newer Treadle"):
        Database(None, tmp_path)


def test_an_agents_text_cannot_drive_the_terminal(database):
    Backlog(database).add([TaskAdd(text="\x1b[2J")])
    assert "\x1b" not in listing(standings(database))


@pytest.mark.parametrize(
    "options",
    [
        {"slots": 0},
        {"copy": ["../x"]},
        {"setup": "make"},
        {"remote": "-x"},
        {"database": "postgresql:///x"},
        {"database": "mysql:///x", "remote": "origin"},
    ],
)
def test_an_option_that_cannot_work_is_refused_by_name(options):
    with pytest.raises(SetupError, match=next(iter(options))):
        Factory(**options)


async def fail(ledger, kind, **fields):
    return await ledger.settle((await ledger.claim()).job, Outcome(kind, "why", **fields))


def end_hold(database):
    """How long the hold was to last."""
    with database.transaction() as db:
        until = controls(db).held_until
        db.execute(control.update().values(held_until=0))
    return round(until - time.time(), -2)


async def test_the_third_error_in_a_row_opens_the_breaker_and_each_trip_doubles_it(ledger, database):
    for kind in ("error", "error", "failed", "error", "error", "error"):
        await fail(ledger, kind)
    assert await ledger.claim() is None
    assert "breaker" in standings(database)[0]["reason"]
    assert end_hold(database) == 100
    await fail(ledger, "error")
    assert end_hold(database) == 200


async def test_a_rate_limit_holds_until_its_retry_at(ledger, database):
    task = await fail(ledger, "rate_limit", retry_at=time.time() + 5000)
    assert (task.attempts, await ledger.claim(), end_hold(database)) == (0, None, 5000)


async def test_a_task_that_always_crashes_its_backend_goes_last_and_is_parked_in_the_end(ledger, database):
    assert [(await fail(ledger, kind)).id for kind in ("error", "no-change")] == ["t1", "t2"]
    for _ in range(MAX_ERRORS - 1):
        end_hold(database)
        task = await fail(ledger, "error")
    assert task.state == "parked"


async def test_only_a_resume_from_max_cost_renews_the_budget(ledger, database):
    for cost, paused in ((0.6, False), (0.6, True), (0.6, False)):
        await ledger.charge("t1", cost)
        assert bool((await ledger.survey()).paused) == paused
        Backlog(database).resume()


async def test_what_an_attempt_reports_after_losing_its_task_is_ignored(ledger, database):
    old = await ledger.claim()
    await ledger.settle(old.job, Outcome("interrupted"))
    new = await ledger.claim()
    await ledger.record_work("t1", new.job, "refs/new", "base", "new")

    await ledger.record_work("t1", old.job, "refs/old", "base", "old")
    assert await ledger.settle(old.job, Outcome("no-change")) is None

    (task,) = (await ledger.survey()).busy
    assert (task.state, task.ref, task.work) == ("working", "refs/new", "new")
