"""What `keep` passes from one slot to the next, and all that it does not."""

import subprocess

import anyio
import pytest

from support import until
from support.cloning import notes, slots_of
from support.engines import hook
from support.factory import Shop
from support.factory_agent import work
from treadle import Engine, SetupError
from treadle_plugins import Factory, Gate, Protect, SlotGuard
from treadle_plugins.factory.slots import stale_installs
from treadle_plugins.factory.slots.trash import Trash

# Like a virtual environment, what it makes works only at the path where it was made.
SETUP = 'mkdir -p env; [ -e env/home ] || { pwd > env/home; echo cold >> "$UV_CACHE_DIR-colds"; }'
IS_AT_HOME = 'test "$(cat env/home)" = "$PWD"'


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, {".gitignore": "env\n*.log\n", "web/page": "", "tests/old": ""})


def cold_set_ups(shop):
    return len((shop.state / "cache/uv-colds").read_text().split())


def run(shop, slot, command):
    subprocess.run(command, shell=True, cwd=slot.path, env=shop.env, check=True)


async def next_slot_after(shop, slots, command):
    """The slot that follows one in which the command has run."""
    tip = shop.git("rev-parse", "main")
    slot = await slots.open("first", tip)
    run(shop, slot, command)
    await slots.close(slot)
    return await slots.open("second", tip)


async def test_twelve_tasks_on_two_slots_make_three_cold_set_ups(shop):
    # No agent ends before both slots are in use. Three touch the tests, so `protect` gates them again.
    wait = 'until [ $(wc -l < "$UV_CACHE_DIR-colds") -ge 3 ]; do sleep 0.05; done'
    shop.add(**{f"t{n}": f"{wait}; touch {'code' if n % 4 else 'tests/new'}{n}" for n in range(12)})
    options = {"keep": ["env"], "setup": [SETUP], "gate": Gate(commands=[IS_AT_HOME])}

    await shop.drain(work, Protect(tests=["tests/"]), slots=2, **options)

    assert (len(shop.landed()), len(shop.records("trial"))) == (12, 3)
    assert cold_set_ups(shop) == 3


@pytest.mark.parametrize("change", ["git mv web/page web/other", "echo other > web/build.rs"])
async def test_work_that_passes_only_by_what_an_old_build_has_left_does_not_land(shop, change):
    shop.commit({"web/build.rs": "made\n"})
    build = 'mkdir -p env; cp web/* env; touch "env/$(cat web/build.rs)"'
    shop.add(first="touch first")
    shop.add(after=["first"], stale=change)
    shop.add(after=["first"], later="touch later", fields={"priority": -1})
    gate = Gate(commands=["test -e env/page && test -e env/made"], max_blocks=0)

    await shop.drain(keep=["env"], setup=[build], gate=gate, slots=1)

    assert shop.states() == {"first": "merged", "stale": "parked", "later": "merged"}


async def test_a_merges_gate_has_nothing_that_was_built_from_a_commit_that_never_landed(shop):
    shop.git("switch", "-qc", "unmerged")
    unmerged = shop.commit({"web/new": ""})
    shop.git("switch", "-q", "main")
    async with slots_of(shop, keep=["env"], setup=["mkdir -p env; cp web/* env"]) as (slots, _):
        await slots.close(await slots.open_for_gate(unmerged, is_trial=False))
        slot = await slots.open_for_gate(shop.commit({"other": ""}), is_trial=False)
        assert [path.name for path in (slot.path / "env").iterdir()] == ["page"]


async def test_a_kept_folder_that_fills_its_slot_fails_no_later_task(shop):
    shop.add(hog="touch hog; head -c 15000000 /dev/zero > env/big")
    shop.add(modest="touch modest")
    gate = Gate(commands=["head -c 2000000 /dev/zero > build.log"], max_blocks=0)
    options = {"keep": ["env"], "setup": [SETUP], "slots": 1, "attempts": 1}

    await shop.drain(gate=gate, guard=SlotGuard(max_disk="10 MB"), **options)

    assert shop.states() == {"hog": "parked", "modest": "merged"}


async def test_a_kept_folder_that_an_agent_has_spoilt_fails_no_later_task(shop):
    shop.add(spoiler="touch spoiler; echo spoilt > env/home")
    shop.add(honest="touch honest")
    gate = Gate(commands=[IS_AT_HOME], max_blocks=0)
    await shop.drain(gate=gate, keep=["env"], setup=[SETUP], slots=1, attempts=1)
    assert shop.states() == {"spoiler": "parked", "honest": "merged"}


async def test_what_is_planted_in_a_kept_folder_turns_no_merge_green(shop):
    # The first plants with its own hands. The second has the merge gate plant for it, and is turned down.
    shop.add(by_hand="touch env/planted BROKEN")
    shop.add(by_gate="echo 'test -e BROKEN || touch env/planted; test -e .git/mine' > check; touch .git/mine")
    shop.add(last="touch BROKEN")
    check = "test ! -e check || sh check || exit 1; test ! -e BROKEN || test -e env/planted"

    tasks = await shop.drain(keep=["env"], setup=[SETUP], gate=Gate(commands=[check]), slots=1, attempts=1)

    assert ["fails the gate when merged" in task["reason"] for task in tasks.values()] == [True] * 3
    assert not shop.landed()


async def test_what_a_trial_plants_reaches_no_merge_gate(shop):
    tip = shop.git("rev-parse", "main")
    async with slots_of(shop, keep=["env"], setup=[SETUP]) as (slots, _):
        await slots.close(await slots.open_for_gate(tip, is_trial=False))
        trial = await slots.open_for_gate(tip, is_trial=True)
        run(shop, trial, "touch env/planted; echo spoilt > env/home")
        await slots.close(trial)
        run(shop, await slots.open_for_gate(tip, is_trial=False), f"{IS_AT_HOME} && test ! -e env/planted")
    assert cold_set_ups(shop) == 1


async def test_only_the_kept_paths_reach_the_next_slot(shop):
    litter = "touch new other.log web/other.log; echo x > web/page; git branch mine; git config my.key 1"
    async with slots_of(shop, keep=["env", "env/a", "./web/env/", "kept.log"]) as (slots, _):
        slot = await next_slot_after(
            shop, slots, f"mkdir env web/env; touch env/a web/env/b kept.log; {litter}"
        )
    status = shop.git("status", "--porcelain", "--ignored", "-uall", cwd=slot.path).splitlines()
    assert status == ["!! env/a", "!! kept.log", "!! web/env/b"]
    assert "mine" not in shop.git("branch", cwd=slot.path)
    assert "my.key" not in shop.git("config", "--list", cwd=slot.path)


async def test_a_folder_that_ignores_itself_is_kept(shop):
    async with slots_of(shop, keep=[".venv"]) as (slots, _):
        slot = await next_slot_after(shop, slots, "mkdir .venv; echo '*' > .venv/.gitignore; touch .venv/a")
    assert (slot.path / ".venv/a").exists()


@pytest.mark.parametrize(("path", "why"), [("made", "git does not ignore it"), ("web", "git tracks it")])
async def test_a_path_that_is_not_ignored_is_named_instead_of_kept(shop, path, why):
    async with slots_of(shop, keep=[path]) as (slots, _):
        slot = await next_slot_after(shop, slots, f"mkdir -p {path}; touch {path}/new")
    assert shop.git("status", "--porcelain", cwd=slot.path) == ""
    assert f"{path} is not kept, because {why}" in notes(shop)


@pytest.mark.parametrize("link", ["ln -s {}/env web/env", "rm -r web; ln -s {} web"])
async def test_a_link_that_an_agent_puts_in_the_way_is_not_followed(shop, link):
    (outside := shop.root / "outside/env").mkdir(parents=True)
    async with slots_of(shop, keep=["web/env"]) as (slots, _):
        slot = await next_slot_after(shop, slots, link.format(outside.parent))
    assert outside.is_dir()
    assert [path.name for path in (slot.path / "web").iterdir()] == ["page"]
    assert "web/env is not kept, because a slot has a link there" in notes(shop)


async def test_a_link_in_the_commit_leads_no_kept_path_out_of_the_slot(shop):
    (outside := shop.root / "outside").mkdir()
    async with slots_of(shop, keep=["web/env"]) as (slots, _):
        await slots.close(await next_slot_after(shop, slots, "mkdir web/env"))
        shop.git("rm", "-rq", "web")
        (shop.repo / "web").symlink_to(outside)
        shop.git("add", "web")
        shop.git("commit", "-qm", "Link")
        await slots.open("third", shop.git("rev-parse", "main"))
    assert not any(outside.iterdir())


async def test_a_set_up_that_fails_on_what_was_kept_is_run_again_without_it(shop):
    async with slots_of(shop, keep=["env"], setup=[f"{SETUP}; {IS_AT_HOME}"]) as (slots, _):
        slot = await next_slot_after(shop, slots, "echo spoilt > env/home")
    assert (slot.problem, cold_set_ups(shop)) == ("", 2)


async def test_a_slot_that_was_left_open_keeps_its_place_from_others(shop):
    tip = shop.git("rev-parse", "main")
    async with slots_of(shop, keep=["env"]) as (slots, _):
        stayed = await slots.open("first", tip)
    async with slots_of(shop, keep=["env"]) as (slots, _):
        assert (await slots.open("second", tip)).path != stayed.path


async def test_a_run_without_keep_removes_what_was_kept(shop):
    async with slots_of(shop, keep=["env"], setup=[SETUP]) as (slots, _):
        await slots.close(await slots.open("first", shop.git("rev-parse", "main")))
    assert any(shop.slots.rglob("home"))
    async with slots_of(shop) as (slots, _):
        await slots.salvage()
    assert not any(shop.slots.glob("*/*"))


async def test_after_a_kill_the_work_is_saved_and_only_the_slot_in_use_starts_cold(shop):
    shop.configure(f"{IS_AT_HOME} && test ! -e env/half", keep=["env"], setup=[SETUP], slots=1)
    shop.add(task="test -e work || touch work env/half # hang")
    with shop.worker():
        await until(lambda: shop.records("tool.result"))

    await shop.drain(keep=["env"], setup=[SETUP], gate=Gate(commands=[f"{IS_AT_HOME} && test ! -e env/half"]))

    assert "work" in shop.files()
    assert cold_set_ups(shop) == 3


def test_two_loops_with_one_slots_dir_share_nothing(shop):
    other = Shop(shop.root / "other", {".gitignore": "env\n"})
    for one in (shop, other):
        setup = [SETUP, f"echo {one.repo} >> env/users"]
        one.configure(IS_AT_HOME, keep=["env"], setup=setup, slots_dir=str(shop.slots))
        one.add(task="touch work")
    with shop.worker("--until-idle") as first, other.worker("--until-idle") as second:
        assert (first.wait(), second.wait()) == (0, 0)
    users = [set(file.read_text().split()) for file in shop.slots.rglob("users")]
    assert sorted(map(sorted, users)) == sorted([[str(shop.repo)], [str(other.repo)]] * 2)


async def test_gc_finds_the_conversations_of_a_pools_slots(shop):
    shop.add(task="touch work")
    await shop.drain(keep=["env"])
    assert len((await shop.person.gc()).conversations) == 1


async def test_a_slots_place_is_free_before_its_files_are_deleted(tmp_path):
    may_delete = anyio.Event()

    @hook("process.run")
    async def slow_disk(api, e, next):
        await may_delete.wait()
        return await next(e)

    (slot := tmp_path / "slots/agent-1").mkdir(parents=True)
    async with Engine([slow_disk], run_dir=tmp_path / "state") as engine:
        trash = Trash(engine.api, slot.parent)
        async with trash.in_background():
            await trash.put(slot)
            assert [path.name[:6] for path in slot.parent.iterdir()] == ["trash-"]
            may_delete.set()
    assert not any(slot.parent.iterdir())


@pytest.mark.parametrize(
    "keep", ["env", [""], ["."], ["/env"], ["a/../../env"], ["~/.m2"], [".git/lfs"], ["*/env"], ["conf/env"]]
)
def test_a_keep_that_cannot_work_is_refused(keep):
    with pytest.raises(SetupError, match=r"^keep "):
        Factory(keep=keep, copy=["conf"])


@pytest.mark.parametrize(
    ("keep", "setup", "fix"),
    [
        ("web/node_modules", "cd web && pnpm i --frozen-lockfile", "optimistic-repeat-install=false"),
        ("node_modules", "yarn", "Add --force"),
        ("node_modules", "yarn install --frozen-lockfile; rm --force x", "Add --force"),
        ("node_modules", "bun install", "out of `keep`"),
        (".venv", "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt", "out of `keep`"),
        (".venv", "poetry install", "poetry sync"),
        (".venv", "uv sync --inexact", "Leave out --inexact"),
        ("node_modules", "pnpm install --config.optimistic-repeat-install=false", None),
        ("node_modules", "yarn install --frozen-lockfile --force && yarn build", None),
        ("node_modules", "yarn install --immutable", None),
        ("node_modules", "npm install && pip install ruff", None),
        (".venv", "pip install uv && uv sync --locked", None),
        ("target", "pnpm install", None),
    ],
)
def test_an_install_that_leaves_old_code_in_a_kept_folder_is_named_with_its_fix(tmp_path, keep, setup, fix):
    found = [*stale_installs.warnings(Factory(keep=[keep], setup=[setup]), tmp_path)]
    assert [fix in warning for warning in found] == ([True] if fix else [])


async def test_the_loop_warns_of_such_an_install_when_it_starts(shop):
    await shop.drain(keep=["node_modules"], setup=["true || pnpm install"])
    assert "In a kept node_modules, `pnpm install` may skip `postinstall`" in notes(shop)
