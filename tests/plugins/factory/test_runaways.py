"""Commands that go over the guard's limits, in a repository with 3,500 files at its top."""

import tempfile
from pathlib import Path

import pytest

from support import need
from support.processes import run_as


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_runaway_command_fails_and_every_task_lands(user):
    need("bwrap")
    with tempfile.TemporaryDirectory() as folder:
        night = run_as(user, Path(folder), "support.runaway_tasks")
    assert "`max_file_size`" in night["results"]["endless"]
    assert "`max_disk`" in night["results"]["many"]
    assert night["states"] == dict.fromkeys(["endless", "many", "honest"], "merged")
    assert night["landed"] == ["endless", "honest", "many"]
