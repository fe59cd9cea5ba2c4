"""What spares a slot some runs of git must not change what git would have found."""

import subprocess
import tempfile

import pytest

from support import need
from support.cloning import add_submodule, slot_after, slots_of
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
async def test_any_change_alters_a_slots_stamp(tmp_path, change):
    start = "mkdir -p repo/a repo/.git; echo x | tee repo/a/file > repo/.git/HEAD"
    subprocess.run(start, shell=True, cwd=tmp_path, check=True)
    if (before := await stamps.stamp(tmp_path)) is None:
        pytest.skip("this file system's clock is too coarse for stamps")
    subprocess.run(change, shell=True, cwd=tmp_path / "repo", check=True)
    assert await stamps.stamp(tmp_path) != before


async def test_a_slot_that_is_too_large_for_a_stamp_is_read_each_time(shop, monkeypatch):
    monkeypatch.setattr(stamps, "FEW_ENTRIES", 1)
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


async def test_a_slot_gets_a_remote_that_was_added_since_the_last_one(shop):
    async with slots_of(shop) as (slots, _):
        for url in ("https://one.example/repo", "https://two.example/repo"):
            shop.git("config", "remote.origin.url", url)
            slot = await slot_after(shop, slots, "true")
            assert shop.git("config", "remote.origin.url", cwd=slot.path) == url
            await slots.close(slot)


async def test_a_slot_gets_a_change_in_a_config_that_is_included(shop):
    shop.git("config", "include.path", str(shop.root / "more"))
    async with slots_of(shop) as (slots, _):
        for url in ("https://one.example/repo", "https://two.example/repo"):
            shop.git("config", "--file", shop.root / "more", "remote.origin.url", url)
            slot = await slot_after(shop, slots, "true")
            assert shop.git("config", "remote.origin.url", cwd=slot.path) == url
            await slots.close(slot)


@pytest.mark.parametrize(
    "moves",
    [
        "true",
        "git add new; git commit -qm New; git branch -f main; git pack-refs --all",
        "git update-index --skip-worktree other; git symbolic-ref refs/heads/main refs/heads/treadle",
        "git checkout -q main; git add new; git commit -qm New",
        "git checkout -q --detach",
        "git update-index --split-index",
        "git checkout -qb side; git commit -qm Side --allow-empty; git checkout -q -; git merge -qn --no-ff "
        "--no-commit side",
    ],
)
async def test_a_gate_finds_the_work_committed_whatever_the_agent_did_with_git(shop, moves):
    tip = shop.commit({"other": "x\n"})
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(shop, slots, f"set -e; echo x > new; {moves}")
        saved = await slots.commit(slot)
    seen = shop.git("rev-parse", "HEAD", "main", "origin/main", cwd=slot.path)
    assert seen.split() == [saved.commit, tip, tip]
    assert shop.git("status", "--porcelain", cwd=slot.path) == ""
    assert not (slot.path / ".git/MERGE_HEAD").exists()


async def test_an_agent_that_is_sent_back_finds_where_its_branch_was(shop):
    tip = shop.git("rev-parse", "main")
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(shop, slots, "touch new")
        await slots.commit(slot)
    assert shop.git("rev-parse", "ORIG_HEAD", "@{1}", "HEAD@{1}", cwd=slot.path).split() == [tip] * 3
    shop.git("fsck", cwd=slot.path)


@pytest.mark.parametrize(
    "damage",
    [
        "git repack -adq; rm .git/objects/info/alternates",
        "echo '[broken' >> .git/config",
        "echo broken >> .git/packed-refs",
    ],
)
async def test_a_gate_in_a_slot_whose_git_does_not_work_vouches_for_no_commit(shop, damage):
    async with slots_of(shop) as (slots, _):
        assert not (await slots.commit(await slot_after(shop, slots, f"touch new; {damage}"))).whole


async def test_a_file_that_is_added_by_force_is_saved_whatever_the_time_of_the_index(shop):
    shop.commit({".gitignore": "*.log\n"})
    async with slots_of(shop) as (slots, _):
        moves = "touch f.log; git add -f f.log; touch -r ../saved.git/index .git/index"
        assert "f.log" in shop.files((await slots.save(await slot_after(shop, slots, moves))).commit)


async def test_a_slot_has_the_folders_that_git_init_makes(shop):
    shop.git("init", "-q", "--template=", fresh := shop.root / "fresh")
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(shop, slots, "true")
    assert all((slot.path / path.relative_to(fresh)).exists() for path in fresh.rglob("*"))


async def test_a_persons_treadle_branch_in_a_submodule_is_not_the_agents_work(shop):
    add_submodule(shop)
    shop.git("config", "--global", "user.email", "shop@example.invalid")
    shop.git("config", "--global", "user.name", "Shop Keeper")
    mine = shop.git("commit-tree", "HEAD^{tree}", "-m", "Mine", cwd=shop.repo / "lib")
    shop.git("branch", "treadle/fix", mine, cwd=shop.repo / "lib")
    async with slots_of(shop) as (slots, _):
        assert not (await slots.save(await slot_after(shop, slots, "touch new"))).left_out


async def test_work_merges_whatever_the_temp_folder_is_called(shop, monkeypatch):
    (temp := shop.root / 'two\nlines "é"').mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temp))
    async with slots_of(shop) as (_, repo):
        tree = shop.git("rev-parse", "main^{tree}")
        assert await repo.tree(await repo.merger.scratch_commit(tree)) == tree


async def test_a_gate_sees_an_edit_that_keeps_the_size_and_the_second_of_a_saved_file(shop):
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(shop, slots, "echo x > new")
        await slots.commit(slot)
    (slot.path / "new").write_text("y\n")
    assert shop.git("status", "--porcelain", cwd=slot.path).split() == ["M", "new"]


@pytest.mark.parametrize(
    "part", [".git", ".git/refs", ".git/refs/heads", ".git/index", ".git/refs/heads/treadle"]
)
async def test_no_link_in_an_agents_git_leads_a_write_out_of_its_slot(shop, part):
    need("bwrap")
    outside = shop.root / "outside"
    outside.mkdir()

    def found():
        return {file: file.read_bytes() for file in outside.rglob("*") if file.is_file()}

    async with slots_of(shop) as (slots, _):
        slot = await slot_after(
            shop, slots, f"echo x > new; mv {part} {outside}/it; ln -s {outside}/it {part}"
        )
        before = found()
        assert "new" in shop.files((await slots.commit(slot)).commit)
    assert found() == before


@pytest.mark.parametrize(
    "change",
    ["tag new", "tag -d v1", "tag -f v1", "branch -m side other", "update-ref refs/remotes/origin/new HEAD"],
)
@pytest.mark.parametrize("is_packed", [False, True])
async def test_a_slot_gets_the_refs_that_have_changed_since_the_last_one(shop, change, is_packed):
    def refs(cwd):
        return {
            line
            for line in shop.git("show-ref", cwd=cwd).split("\n")
            if not line.endswith(("/main", "/treadle")) and "refs/treadle" not in line
        }

    shop.git("tag", "v1")
    shop.git("branch", "side")
    shop.commit({"more": ""})
    if is_packed:
        shop.git("pack-refs", "--all")
    async with slots_of(shop) as (slots, _):
        await slots.close(await slot_after(shop, slots, "true"))
        shop.git(*change.split())
        assert refs((await slot_after(shop, slots, "true")).path) == refs(shop.repo)
