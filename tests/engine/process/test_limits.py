import os
import subprocess
from dataclasses import replace

import pytest

from support import need
from treadle import ContainerSpec, ProcessError, Sandbox
from treadle._events.sandbox import LIMITS
from treadle._process.limits import disk, watch
from treadle._process.limits.census import Census
from treadle._process.runner import run

MIB = 1 << 20


async def shell(script, slot, **limits):
    sandbox = Sandbox(writable=[slot], metered=[slot], **limits)
    return await run(["sh", "-c", script], cwd=slot, env={"PATH": os.defpath}, sandbox=sandbox)


@pytest.mark.parametrize("name", LIMITS)
def test_a_sandbox_is_within_another_only_with_a_limit_that_is_no_higher(name):
    outer = Sandbox(**{name: 10})
    assert [replace(outer, **{name: n}).within(outer) for n in (9, 10, 11, None)] == [
        True,
        True,
        False,
        False,
    ]


def test_a_sandbox_that_counts_fewer_folders_is_not_within_another(tmp_path):
    assert not Sandbox(max_disk=1).within(Sandbox(max_disk=1, metered=[tmp_path]))


@pytest.mark.parametrize("limit", [0, -1, 1.5, "1 GiB", True])
def test_a_limit_is_a_whole_number_above_zero(limit):
    with pytest.raises(ValueError, match="max_memory is a whole number"):
        Sandbox(max_memory=limit)


@pytest.mark.parametrize("name", ["max_memory", "max_processes"])
async def test_a_container_runs_nothing_under_a_limit_that_it_would_ignore(tmp_path, name):
    with pytest.raises(ProcessError, match=f"cannot enforce `{name}`"):
        await shell("true", tmp_path, container=ContainerSpec(name="any"), **{name: 10})


async def test_a_command_is_stopped_when_its_limits_cannot_be_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(Census, "take", lambda self: 1 / 0)
    done = await shell("sleep 100", tmp_path, max_processes=10)
    assert done.exit_code and "its limits cannot be checked" in done.stderr


async def test_a_file_leaves_a_fifth_of_a_small_disk_free(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "free_space", lambda folder: 5 * MIB)
    await shell("head -c 8M /dev/zero > f", tmp_path, max_file_size=1 << 40)
    assert (tmp_path / "f").stat().st_size == 4 * MIB


async def test_a_slot_that_nearly_fills_the_disk_is_stopped_below_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "free_space", lambda folder: MIB)
    done = await shell("head -c 5M /dev/zero > f", tmp_path, max_disk=1 << 40)
    assert done.exit_code and "nearly filled the disk" in done.stderr


async def test_a_disk_with_little_room_does_not_wait_for_the_next_look(tmp_path, monkeypatch):
    def free_space(folder):
        """The room shrinks in one step, and only after it has first been asked for."""
        free = MIB if (tmp_path / "written").exists() else 6 * MIB
        (tmp_path / "asked").touch()
        return free

    monkeypatch.setattr(watch, "INTERVAL", 1000)
    monkeypatch.setattr(disk, "free_space", free_space)
    write = "until [ -e asked ]; do sleep 0.01; done; head -c 5M /dev/zero > f; touch written"
    done = await shell(f"{write}; sleep 60; echo late", tmp_path, max_disk=1 << 40)
    assert "nearly filled the disk" in done.stderr
    assert done.stdout == ""


async def test_links_and_holes_take_no_disk(tmp_path):
    script = "head -c 3M /dev/zero > f; ln f hard; ln -s /usr soft; truncate -s 1G holes"
    assert (await shell(script, tmp_path, max_disk=4 * MIB)).exit_code == 0


async def test_a_command_far_below_the_limit_costs_no_count_of_files(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "free_space", lambda folder: 1 << 50)
    monkeypatch.setattr(disk, "_measure", lambda *args: pytest.fail("The files were counted."))
    assert (await shell("true", tmp_path, max_disk=1 << 50)).exit_code == 0


def test_a_census_finds_a_descendant_that_begins_after_the_first_one():
    script = "read -r _; cat; :"
    with subprocess.Popen([need("sh"), "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as root:
        census = Census(root.pid)
        assert census.take() == []
        os.write(root.stdin.fileno(), b"go\nx")
        root.stdout.read(1)
        assert [one.parent for one in census.take()] == [root.pid]
