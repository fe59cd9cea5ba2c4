"""The step from format 1 loses nothing, wherever it is interrupted, and never happens under a live worker."""

import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from support import format1
from treadle import SetupError
from treadle_plugins.factory.store.home import locked


class Killed(BaseException):
    pass


def essentials(tasks):
    return [(task["id"], task["state"], task["ref"], task["text"]) for task in tasks]


@pytest.mark.parametrize("on_postgres", [False, True])
def test_interrupted_at_any_statement_it_goes_on_the_next_time(tmp_path, request, on_postgres):
    postgres = request.getfixturevalue("postgres") if on_postgres else None
    shop = format1.restore("at-rest", tmp_path, postgres)
    allowed = [0]

    def kill(connection, cursor, statement, *rest):
        if statement.lstrip().startswith(("DROP", "CREATE", "INSERT")):
            allowed[0] -= 1
            if allowed[0] < 0:
                raise Killed

    sa.event.listen(sa.Engine, "before_cursor_execute", kill)
    try:
        for kills in range(1000):
            allowed[0] = kills
            try:
                tasks = shop.tasks()
                break
            except Killed:
                continue
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", kill)

    assert kills > 20
    assert essentials(tasks.values()) == essentials(format1.old_status("at-rest", shop, postgres))


@pytest.mark.parametrize("step", ["_copy", "drop"])
def test_interrupted_while_the_file_moves_it_goes_on_the_next_time(tmp_path, monkeypatch, step):
    shop = format1.restore("at-rest", tmp_path)
    drop = sa.Table.drop

    def half_copy(old, new):
        new.with_suffix(".draft").write_bytes(old.read_bytes()[:5000])
        raise Killed

    def drop_until_copied(table, db):
        if (shop.repo / ".git/treadle/factory.sqlite").exists():
            raise Killed
        drop(table, db)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        if step == "_copy":
            patch.setattr("treadle_plugins.factory.store.relocation._copy", half_copy)
        else:
            patch.setattr(sa.Table, "drop", drop_until_copied)
        shop.tasks()

    assert essentials(shop.tasks().values()) == essentials(format1.old_status("at-rest", shop))


def test_a_live_worker_in_this_checkout_is_named_and_nothing_changes(tmp_path):
    shop = format1.restore("mid-attempt", tmp_path)
    with closing(sqlite3.connect(shop.state / "factory.sqlite")) as db:
        before, (worker,) = [*db.iterdump()], db.execute("SELECT id FROM treadle_workers").fetchone()
        with locked(shop.state / "factory.lock"):
            done = shop.treadle("status")
        assert (done.returncode, f"the worker {worker} of an older Treadle" in done.stderr) == (2, True)
        assert [*db.iterdump()] == before


def test_a_live_worker_on_another_machine_is_named(tmp_path, postgres):
    shop = format1.restore("at-rest", tmp_path, postgres)
    with psycopg.connect(postgres.url) as db:
        db.execute(
            "INSERT INTO treadle_workers VALUES ('w1', 'far:/repo', '', extract(epoch FROM now()) + 600)"
        )
    with pytest.raises(SetupError, match="the worker w1 of an older Treadle still runs on it, in far:/repo"):
        shop.tasks()


def test_the_file_that_is_left_behind_has_a_format_that_an_older_treadle_refuses(tmp_path):
    shop = format1.restore("at-rest", tmp_path)
    shop.tasks()
    with closing(sqlite3.connect(shop.state / "factory.sqlite")) as db:
        assert db.execute("SELECT format FROM treadle_control").fetchall() == [(3,)]


def test_a_second_queue_that_an_older_treadle_has_made_since_is_not_dropped(tmp_path):
    shop = format1.restore("at-rest", tmp_path)
    shutil.copy(shop.state / "factory.sqlite", tmp_path / "older")
    shop.tasks()
    shutil.copy(tmp_path / "older", shop.state / "factory.sqlite")
    with pytest.raises(SetupError, match="there are two queues"):
        shop.tasks()
