"""What spares a slot some runs of git must not change what git would have found."""

import subprocess

import pytest

from support.cloning import slot_after, slots_of
from treadle_plugins.factory.slots import stamps


@pytest.mark.parametrize(
    "change",
    [
        "touch -r a/file ../then; echo y > a/file; touch -r ../then a/file",
        "chmod +x a/file",
        "mv a/file a/other",
        "mkdir empty",
        "echo y > .git/HEAD",
    ],
)
def test_any_change_alters_a_slots_stamp(tmp_path, change):
    start = "mkdir -p repo/a repo/.git; echo x | tee repo/a/file > repo/.git/HEAD"
    subprocess.run(start, shell=True, cwd=tmp_path, check=True)
    if (before := stamps.stamp(tmp_path)) is None:
        pytest.skip("this file system's clock is too coarse for stamps")
    subprocess.run(change, shell=True, cwd=tmp_path / "repo", check=True)
    assert stamps.stamp(tmp_path) != before


async def test_a_slot_that_is_too_large_for_a_stamp_is_read_each_time(shop, monkeypatch):
    monkeypatch.setattr(stamps, "MOST_ENTRIES", 2)
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(shop, slots, "touch first")
        await slots.save(slot)
        (slot.path / "second").touch()
        assert {"first", "second"} <= shop.files((await slots.commit(slot)).commit)
        assert not await slots.is_as_committed(slot)


async def test_work_of_many_files_arrives_whole_as_one_pack(shop):
    async with slots_of(shop) as (slots, _):
        saved = await slots.close(
            await slot_after(shop, slots, "for n in $(seq 150); do echo $n > f$n; done")
        )
    assert len(shop.files(saved.commit)) == 151
    assert "packs: 1" in shop.git("count-objects", "-v")
    shop.git("fsck", "--full")


async def test_a_slots_config_takes_any_text(shop):
    name, url = 'A "B" \\ #c; d', 'host:a"\\\n[core]\nbare = true'
    shop.git("config", "user.name", name)
    shop.git("config", 'remote.a."b\\.url', url)
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(shop, slots, "true")
    assert shop.git("config", "user.name", cwd=slot.path) == name
    assert shop.git("config", 'remote.a."b\\.url', cwd=slot.path) == url
