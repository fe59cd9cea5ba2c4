"""The stored queue: what it accepts, and what it lets start."""

import sqlite3
from contextlib import closing

import anyio
import pytest

from treadle import SetupError, TreadleError
from treadle_plugins import Factory, Refused, TaskAdd
from treadle_plugins.factory.store import filing, holds, picking
from treadle_plugins.factory.store.tasks import TaskStore, get
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import Work
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.transitions import MAX_ERRORS

CHECKLIST = """\
# Plan
- [x] Done already
- [ ] Café menu
  - [ ] Nested
* [ ] Add tests
1. [] Add tests
"""


class Queue:
    """A store with two tasks, whose clock moves only when it is set."""

    def __init__(self, database):
        self.now = 1000.0
        self.store = TaskStore(database, Factory(backoff=100), lambda: self.now, lambda changes: None)

    async def claim(self):
        return await self.store.transact(picking.claim_attempt, "worker", "builtin")

    async def end(self, ending):
        task = await self.claim()
        return await self.store.apply(task.id, ending(task.job, Reason("verbatim", "why")))

    async def holds(self):
        return {
            hold.backend: hold.until - self.now for hold in await self.store.read(holds.in_force, self.now)
        }


@pytest.fixture
async def queue(shop):
    with shop.database() as database:
        queue = Queue(database)
        await queue.store.transact(filing.add, [TaskAdd(text="One"), TaskAdd(text="Two")], "")
        yield queue


async def imported(shop, name, text, **defaults):
    (shop.root / name).write_bytes(text.encode())
    return (await shop.person.import_list(shop.root / name, **defaults)).added


async def test_a_checklist_is_imported_once_however_it_is_saved_or_ticked(shop):
    assert len(await imported(shop, "TODO.md", CHECKLIST)) == 4
    for text in (
        "\ufeff" + CHECKLIST.replace("\n", "\r\n"),
        CHECKLIST.replace("é", "e\u0301"),
        CHECKLIST.replace("* [ ]", "* [X]"),
    ):
        assert not await imported(shop, "TODO.md", text)


async def test_a_list_adds_nothing_again_after_its_tasks_were_edited(shop):
    lines = '{"text": "A", "id": "a"}\n{"text": "B", "id": "b", "after": "a"}'
    await imported(shop, "tasks.jsonl", lines)
    await shop.person.edit("a", text="Another")
    await shop.person.edit("b", after=[])
    assert not await imported(shop, "tasks.jsonl", lines)


async def test_json_lines_may_name_a_later_task(shop):
    lines = '\ufeff{"text": "B", "id": "b", "after": 1}\r\n\r\n{"text": "A", "id": 1}\r\n{"text": "C"}'
    assert len(await imported(shop, "tasks.txt", lines)) == 3
    assert shop.tasks()["b"]["reason"] == "Waits for 1, which is queued."


async def test_the_options_of_an_import_fill_in_what_a_line_leaves_out(shop):
    lines = '{"text": "A", "id": "a", "priority": 9, "labels": ["own"]}\n{"text": "B", "id": "b"}'
    await imported(shop, "tasks.jsonl", lines, priority=2, labels=["night"])
    assert [(task["priority"], task["labels"]) for task in shop.tasks().values()] == [
        (9, ["own", "night"]),
        (2, ["night"]),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "x", "after": ["nobody"]}', "no task has the id 'nobody'"),
        ('{"text": "x", "id": "a", "after": "a"}', "cycle: a after a"),
        ('{"text": "x", "id": "a", "after": "b"}\n{"text": "y", "id": "b", "after": "a"}', "cycle"),
        ('{"text": "x", "id": "stored"}', "taken, by: Stored"),
        ('{"text": "Stored", "id": "stored", "after": "ok"}', "after cannot change"),
    ],
)
async def test_a_list_that_does_not_fit_the_queue_adds_nothing(shop, line, cause):
    shop.add(stored="Stored")
    with pytest.raises(TreadleError, match=cause):
        await imported(shop, "tasks.jsonl", f'{{"text": "Fine", "id": "ok"}}\n{line}\n')
    assert [*shop.tasks()] == ["stored"]


@pytest.mark.parametrize(
    ("command", "args", "cause"),
    [
        ("answer", ("Yes.",), "only a parked task takes an answer"),
        ("send", (" ",), "the message is empty"),
        ("retry", (), "nothing to retry"),
        ("approve", (), "only a task in review"),
        ("reject", ("No.",), "only a task in review"),
        ("return_", (), "What would work: .*`treadle task take a`"),
    ],
)
async def test_a_command_that_does_not_fit_a_task_leaves_it_as_it_was(shop, command, args, cause):
    shop.add(a="Work.")
    before = await shop.person.show("a")
    with pytest.raises(Refused, match=cause):
        await getattr(shop.person, command)("a", *args)
    assert await shop.person.show("a") == before


@pytest.mark.parametrize("other", ["nobody", "finished"])
async def test_a_command_for_several_tasks_changes_all_or_none(shop, other):
    shop.add(a="Work.", finished="Work.")
    await shop.person.done("finished")
    with pytest.raises(Refused, match=other):
        await shop.person.cancel(["a", other])
    assert shop.states()["a"] == "queued"


async def test_of_two_people_who_act_at_once_one_is_refused(shop):
    shop.add(a="Work.")
    refusals = []

    async def act(command):
        try:
            await command("a")
        except Refused as refusal:
            refusals.append(str(refusal))

    async with anyio.create_task_group() as group:
        group.start_soon(act, shop.person.done)
        group.start_soon(act, shop.person.cancel)
    (refusal,) = refusals
    assert refusal.startswith(f"a is {shop.states()['a']}, ")


async def test_cancelling_a_queued_task_leaves_a_record_and_a_history_row(shop):
    shop.add(a="Work.")
    await shop.person.cancel("a")
    last = (await shop.person.show("a"))["history"][-1]
    assert (last["state"], last["what"], last["by"]) == ("cancelled", "cancel", "keeper")
    assert [(r["taskId"], r["state"]) for r in shop.records("task-state")] == [("a", "cancelled")]
    assert [(r["command"], r["taskId"], r["by"]) for r in shop.records("command")] == [
        ("cancel", "a", "keeper")
    ]


async def test_an_edit_that_would_make_a_cycle_is_refused(shop):
    shop.add(a="Work.")
    shop.add(b="Work.", after=["a"])
    with pytest.raises(Refused, match="a cycle"):
        await shop.person.edit("a", after="b", priority=5)
    assert shop.tasks()["a"]["priority"] == 0


def test_the_queue_survives_git_clean(shop):
    shop.add(a="Work.")
    shop.git("clean", "-xfd")
    assert not shop.state.exists()
    assert shop.states() == {"a": "queued"}


def test_a_read_does_not_wait_for_a_writer(shop):
    shop.add(a="Work.")
    with shop.database() as database, database.writing():
        assert shop.states() == {"a": "queued"}


def test_a_newer_format_is_refused(shop):
    shop.add(a="Work.")
    with closing(sqlite3.connect(shop.repo / ".git/treadle/factory.sqlite")) as db, db:
        db.execute("UPDATE treadle_control SET format = format + 1")
    with pytest.raises(SetupError, match="format 4, from a newer Treadle"):
        shop.tasks()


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


async def test_a_higher_priority_starts_first(queue):
    await queue.store.transact(
        filing.add, [TaskAdd(text="Late", priority=-1), TaskAdd(text="Urgent", priority=3)], ""
    )
    assert [(await queue.claim()).text for _ in range(4)] == ["Urgent", "One", "Two", "Late"]


async def test_the_third_error_in_a_row_opens_the_breaker_and_each_trip_doubles_it(queue):
    for judge in ["failed", "failed", "worked", "failed", "failed"]:
        await queue.store.transact(
            *(
                (holds.backend_failed, "builtin", "why")
                if judge == "failed"
                else (holds.backend_worked, "builtin")
            )
        )
    assert await queue.holds() == {}
    await queue.store.transact(holds.backend_failed, "builtin", "why")
    assert (await queue.holds(), await queue.claim()) == ({"builtin": 100}, None)
    queue.now += 100
    await queue.store.transact(holds.backend_failed, "builtin", "why")
    assert await queue.holds() == {"builtin": 200}


async def test_a_rate_limit_holds_only_its_own_backend_until_its_time(queue):
    await queue.store.transact(filing.add, [TaskAdd(text="Elsewhere", backend="claude")], "")
    await queue.store.transact(holds.rate_limited, "builtin", "why", 5000)
    assert ((await queue.claim()).text, await queue.claim()) == ("Elsewhere", None)
    queue.now += 5000
    assert (await queue.claim()).text == "One"


async def test_a_task_that_always_crashes_its_backend_goes_last_and_is_parked_in_the_end(queue):
    assert [(await queue.end(ending)).id for ending in (h.Errored, h.Unchanged)] == ["t1", "t2"]
    for _ in range(MAX_ERRORS - 1):
        task = await queue.end(h.Errored)
    assert task.state == "parked"


async def test_only_a_resume_from_max_cost_renews_the_budget(queue):
    for is_paused in (False, True, False):
        await queue.store.transact(holds.spend, 0.6, 1)
        assert bool(await queue.store.read(holds.paused)) == is_paused
        await queue.store.transact(holds.resume, "keeper")


async def test_what_an_attempt_reports_after_losing_its_task_is_ignored(queue):
    old = await queue.claim()
    await queue.store.apply("t1", h.Interrupted(old.job))
    new = await queue.claim()
    await queue.store.apply("t1", h.Saved(new.job, Work("refs/new", "base", "new")))

    await queue.store.apply("t1", h.Saved(old.job, Work("refs/old", "base", "old")))
    await queue.store.apply("t1", h.Unchanged(old.job))

    task = await queue.store.read(get, "t1")
    assert (task.state, task.ref, task.work) == ("working", "refs/new", "new")


async def test_a_dead_workers_late_save_does_not_replace_what_a_person_returned(queue):
    task = await queue.claim()
    await queue.store.apply("t1", h.Take())
    await queue.store.apply("t1", h.Return(text="Add tests.", work=Work("refs/by-hand", "base", "theirs")))
    await queue.store.apply("t1", h.Saved(task.job, Work("refs/old", "base", "old")))
    assert (await queue.store.read(get, "t1")).work == "theirs"


def test_a_state_folder_that_is_a_link_has_one_queue_for_commands_and_engines(shop):
    (shop.root / "elsewhere").mkdir()
    shop.state.symlink_to(shop.root / "elsewhere")
    shop.add(a="Work.")
    assert shop.states() == {"a": "queued"}
