"""Commands that go over the guard's limits, in a crowded repository or on a small disk."""

import json
import os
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


def night_on_a_small_disk(top, *args):
    need("bwrap")
    private = [need("unshare"), "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    argv = [*private, sys.executable, "-m", "support.small_disk", *args, top]
    env = {"PATH": os.defpath, "HOME": str(top), "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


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
    ("size", "command", "max_disk", "said"),
    [
        ("size=48m", "yes > debug.log", "1 GiB", "`max_file_size`"),
        # With the limits off, it stands for a command that is quicker than they are.
        ("size=48m", "for n in $(seq 20); do yes | head -c 3M > $n.log; done", "0", "No space left"),
        ("nr_inodes=3000", "seq -f %g.log 4000 | xargs touch", "0", "No space left"),
    ],
)
def test_a_task_that_fills_a_real_disk_loses_no_work_and_halts_no_other(
    tmp_path, size, command, max_disk, said
):
    night = night_on_a_small_disk(tmp_path, "slots", size, command, max_disk)
    assert said in night["result"]
    assert night["states"] == {"endless": "merged", "honest": "merged"}
    assert (night["landed"], night["slots"]) == ([".gitignore", "endless", "honest"], 0)
    assert not night["leftovers"]


@pytest.mark.parametrize(
    ("source", "state", "slots"), [("/dev/urandom", "parked", 1), ("/dev/zero", "merging", 0)]
)
def test_work_that_the_repositorys_disk_cannot_hold_waits_alone(tmp_path, source, state, slots):
    """Zeros fit into git's objects, and not into the checkout."""
    night = night_on_a_small_disk(tmp_path, "repo", "size=48m", f"head -c 50M {source} > big", "0")
    assert night["states"] == {"endless": state, "honest": "merged"}
    assert "the work takes 52." in night["reason"]
    assert (night["litter"], night["slots"]) == ([], slots)


def test_a_loop_that_a_full_cache_stops_names_the_cache(tmp_path):
    command = "mkdir -p $XDG_CACHE_HOME; yes > $XDG_CACHE_HOME/endless"
    night = night_on_a_small_disk(tmp_path, "repo", "size=48m", command, "0")
    assert f"shared cache, {tmp_path}/disk/repo/.treadle/cache." in night["error"]


@pytest.mark.parametrize(("size", "stays"), [(0, True), (1 << 30, False)])
async def test_only_a_disk_that_has_a_size_is_taken_for_full(shop, monkeypatch, size, stays):
    shop.commit({".gitignore": "*.log\n"})
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(shop, slots, "touch work debug.log; rm ../saved.git/index")
        disk = SimpleNamespace(f_blocks=size, f_bavail=0, f_frsize=1, f_files=size, f_favail=0)
        monkeypatch.setattr(os, "statvfs", lambda path: disk)
        with pytest.raises(TreadleError, match="could not be saved"):
            await slots.close(slot)
    assert (slot.path / "debug.log").exists() == stays
