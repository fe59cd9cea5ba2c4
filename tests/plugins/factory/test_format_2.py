"""State of format 2 opens whole and finishes. It is format 3 less five columns and an index."""

import pytest
import sqlalchemy as sa

from support import format1
from treadle import SetupError
from treadle_plugins.factory.store.home import locked

NEW_COLUMNS = ("link", "summary", "pushed", "concerns", "handled")
TO_FORMAT_2 = [
    "DROP INDEX treadle_tasks_by_age",
    *(f"ALTER TABLE treadle_tasks DROP COLUMN {name}" for name in NEW_COLUMNS),
    "UPDATE treadle_control SET format = 2",
]


class OldQueue:
    def __init__(self, root, postgres):
        self.shop = format1.restore("mid-review", root, postgres)
        self.tasks = self.shop.tasks()
        self._url = f"sqlite:///{self.shop.repo}/.git/treadle/factory.sqlite"
        if postgres:
            self._url = postgres.url.replace("postgresql:", "postgresql+psycopg:")
        self.execute(*TO_FORMAT_2)

    def execute(self, *statements):
        with sa.create_engine(self._url, poolclass=sa.NullPool).begin() as db:
            results = [db.exec_driver_sql(statement) for statement in statements]
            return results[-1].all() if results[-1].returns_rows else None


@pytest.fixture(params=["sqlite", "postgresql"])
def old(request, tmp_path):
    return OldQueue(tmp_path, request.getfixturevalue("postgres") if request.param == "postgresql" else None)


def test_it_opens_whole_and_finishes(old):
    assert old.shop.tasks() == old.tasks
    assert old.shop.treadle("factory", "--until-idle").returncode == 0
    assert {task["state"] for task in old.shop.tasks().values()} == {"merged"}


def test_it_stays_as_it_is_under_a_live_worker_in_this_checkout(tmp_path):
    old = OldQueue(tmp_path, None)
    with locked(old.shop.repo / ".git/treadle/loop"), pytest.raises(SetupError, match="Stop that worker"):
        old.shop.tasks()
    assert old.execute("SELECT format FROM treadle_control") == [(2,)]


def test_it_stays_as_it_is_under_a_live_worker_on_another_machine(tmp_path, postgres):
    old = OldQueue(tmp_path, postgres)
    old.execute("INSERT INTO treadle_workers (id, home, alive_until) VALUES ('w1', 'far:/repo', 1e12)")
    with pytest.raises(SetupError, match="Stop that worker"):
        old.shop.tasks()
    assert old.execute("SELECT format FROM treadle_control") == [(2,)]
