import os
import tempfile
from pathlib import Path

import pytest

from support import need
from support.processes import run_as
from treadle import TempFolder
from treadle._temp import remove_abandoned

DEAD = "treadle-0123456789ab.tmp"


@pytest.fixture
def temp(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_start_clears_what_killed_engines_left_and_nothing_of_a_live_one(user):
    need("bwrap")
    with tempfile.TemporaryDirectory() as folder:
        seen = run_as(user, Path(folder), "support.killed_engines")
    assert len(seen["alive"]) == 3  # a person's own, the engine's and its command's
    assert len(seen["killed"]) == 5  # Each start has cleared the kill before it.
    assert seen["next"] == seen["alive"]


def test_a_folder_of_this_very_process_stays(temp):
    with TempFolder() as folder:
        remove_abandoned()
        assert Path(folder).is_dir()


def test_a_link_with_a_dead_folders_name_is_not_followed(temp):
    (temp / "mine/work").mkdir(parents=True)
    (temp / DEAD).symlink_to("mine")
    remove_abandoned()
    assert (temp / "mine/work").is_dir()


def test_another_users_folder_stays(temp, monkeypatch):
    (temp / DEAD).mkdir()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    remove_abandoned()
    assert (temp / DEAD).is_dir()
