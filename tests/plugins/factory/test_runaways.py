"""Commands that go over the guard's limits, in a crowded repository or on a small disk."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import need
from support.cloning import slot_after, slots_of
from support.processes import run_as
from treadle import TreadleError


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_runaway_command_fails_and_every_task_lands(user):
    need("bwrap")
    with tempfile.TemporaryDirectory() as folder:
        night = run_as(user, Path(folder), "support.runaway_tasks")
    assert "`max_file_size`" in night["results"]["endless"]
    assert "`max_disk`" in night["results"]["many"]
    assert night["states"] == dict.fromkeys(["endless", "many", "honest"], "merged")
    assert night["landed"] == ["endless", "honest", "many"]


@pytest.mark.parametrize(
    ("command", "max_disk", "said"),
    [
        ("yes > debug.log", "1 GiB", "`max_file_size`"),
        # With the limits off, it stands for a command that is quicker than they are.
        ("for n in $(seq 20); do yes | head -c 3M > $n.log; done", "0", "No space left"),
    ],
)
def test_a_task_that_fills_a_real_disk_loses_no_work_and_halts_no_other(tmp_path, command, max_disk, said):
    need("bwrap")
    private = [need("unshare"), "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    argv = [*private, sys.executable, "-m", "support.small_disk", command, max_disk, tmp_path]
    env = {"PATH": os.defpath, "HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    night = json.loads(done.stdout)
    assert said in night["result"]
    assert night["states"] == {"endless": "merged", "honest": "merged"}
    assert night["landed"] == [".gitignore", "endless", "honest"]


@pytest.mark.parametrize(("size", "stays"), [(0, True), (1 << 30, False)])
async def test_only_a_disk_that_has_a_size_is_taken_for_full(shop, monkeypatch, size, stays):
    shop.commit({".gitignore": "*.log\n"})
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=size, free=0))
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(shop, slots, "touch work debug.log; rm ../saved.git/index")
        with pytest.raises(TreadleError, match="could not be saved"):
            await slots.close(slot)
    assert (slot.path / "debug.log").exists() == stays
