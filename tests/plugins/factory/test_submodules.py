"""Submodules in slots, and work inside them."""

import re

import pytest

from support.cloning import add_remote, add_submodule, fresh_clone, kept, listener, plain_git
from support.factory import Shop
from treadle_plugins import Gate

CHECK = "test -f lib/code && git -C lib log -1"
COMMIT = "echo precious > lib/code && git -C lib commit -qam Mine"


def gate(command=CHECK):
    return Gate(commands=[command], max_blocks=0)


@pytest.fixture
def library(shop):
    library = add_submodule(shop)
    add_remote(shop)
    return library


async def test_a_slot_has_the_submodules_that_the_checkout_has(shop):
    library = add_submodule(shop)
    add_submodule(library, "deep", "inner")
    add_submodule(shop, "absent", "unwanted")
    shop.git("submodule", "update", "-q", "--remote", "lib")
    shop.git("commit", "-qam", "Update")
    shop.git("submodule", "update", "-q", "--init", "--recursive")
    shop.git("submodule", "deinit", "-q", "absent")
    shop.add(task="git submodule status --recursive > seen")

    await shop.drain(gate=gate("test -f lib/deep/code"))

    assert shop.git("show", "main:seen") == shop.git("submodule", "status", "--recursive")
    fresh_clone(shop, "test -f lib/deep/code")


async def test_a_gate_can_run_git_in_a_submodule_that_has_its_own_git_folder(shop):
    library = Shop(shop.root / "library", {"code": ""})
    plain_git(shop).git("clone", "-q", library.repo, "lib")
    shop.git("submodule", "add", "-q", library.repo, "lib")
    shop.git("commit", "-qm", "Add")
    shop.add(task="touch new")
    assert (await shop.drain(gate=gate()))["task"]["state"] == "merged"
    fresh_clone(shop, CHECK)


WORK = {
    "staged pointer": f"{COMMIT} && git add lib",
    "commit": COMMIT,
    "edit": "echo precious > lib/code",
    "new file": "echo precious > lib/new",
    "stash": "echo precious > lib/code && git -C lib stash",
    "branch": f"git -C lib checkout -qb side && {COMMIT} && git submodule update",
    "no git folder": "rm -rf lib/.git && echo precious > lib/code",
    "moved git folder": f"{COMMIT} && git submodule absorbgitdirs",
}


async def test_work_in_a_submodule_is_kept_and_its_task_says_where(shop, library):
    shop.add(**{name.replace(" ", "-"): f"touch outside; {command}" for name, command in WORK.items()})

    tasks = await shop.drain(gate=gate("true"), remote="origin", slots=4)

    for name, task in tasks.items():
        assert task["state"] == "parked", name
        assert "+precious" in kept(shop, task["reason"]), name
        assert "outside" in shop.files(task["ref"]), name
    assert shop.git("status", "--porcelain") == ""
    fresh_clone(shop, CHECK)


async def test_files_in_a_submodule_that_was_not_checked_out_are_kept(shop, library):
    shop.git("submodule", "deinit", "-q", "lib")
    shop.add(task="echo precious > lib/new")
    assert "+precious" in kept(shop, (await shop.drain())["task"]["reason"])


async def test_work_in_a_nested_submodule_with_an_odd_name_is_kept(shop):
    library = add_submodule(shop, 'l "é')
    add_submodule(library, "deep", "inner")
    shop.git("submodule", "update", "-q", "--remote")
    shop.git("commit", "-qam", "Update")
    shop.git("submodule", "update", "-q", "--init", "--recursive")
    shop.add(task="cd l*/deep && echo precious > code")
    reason = (await shop.drain())["task"]["reason"]
    assert 'l "é/deep' in reason and "+precious" in kept(shop, reason)


async def test_the_pointer_lands_once_a_person_has_pushed_the_kept_commit(shop, library):
    shop.add(task=f"grep precious lib/code || {{ {COMMIT}; }}")
    reason = (await shop.drain(remote="origin"))["task"]["reason"]
    (ref,) = re.findall(r"refs/treadle/submodules/[\w/]+", reason)
    shop.git("-C", "lib", "push", "-q", "origin", f"{ref}:refs/heads/reviewed")
    assert shop.treadle("task", "retry", "task").returncode == 0

    await shop.drain(remote="origin")

    assert (fresh_clone(shop, CHECK) / "lib/code").read_text() == "precious\n"


@pytest.mark.parametrize("url", [None, "../library/repo"])
async def test_moves_to_published_commits_land_one_after_another(shop, url):
    add_remote(shop)
    library = add_submodule(shop, url=url)
    shop.git("push", "-q")
    second, third = library.commit({"code": "2\n"}), library.commit({"code": "3\n"})
    library.git("tag", "v3")
    shop.add(checked_out=f"git -C lib fetch -q && git -C lib checkout -q {second}")
    shop.add(after=["checked_out"], staged=f"git update-index --cacheinfo 160000,{third},lib")

    await shop.drain(gate=gate(), remote="origin")

    assert set(shop.states().values()) == {"merged"}
    assert shop.git("rev-parse", "main:lib") == third
    assert (fresh_clone(shop, CHECK) / "lib/code").read_text() == "3\n"


async def test_no_pointer_or_address_lands_that_a_clone_cannot_use(shop, library):
    own = "git init -q own && git -C own -c user.name=A -c user.email=a@localhost commit --allow-empty -m Own"
    shop.add(
        invented=f"git update-index --cacheinfo 160000,{'1' * 40},lib",
        readdressed=f"git config -f .gitmodules submodule.library.url {shop.root}/nowhere",
        unlisted="git rm -q .gitmodules",
        relative=f"{own} && git submodule add ./own own",
        absolute=f'{own} && git submodule add "$PWD/own" own',
    )

    tasks = await shop.drain(gate=gate("true"), remote="origin", slots=3)

    for name, task in tasks.items():
        assert task["state"] == "parked", name
        assert "a fresh clone could not fetch" in task["reason"], name
    assert "Own" in kept(shop, tasks["relative"]["reason"])
    fresh_clone(shop, CHECK)


async def test_the_merge_gate_has_a_submodule_that_the_task_adds(shop):
    library = Shop(shop.root / "library", {"code": ""})
    add_remote(plain_git(shop))
    shop.add(task=f"git submodule add {library.repo} lib")
    check = f"test ! -e .gitmodules || {{ {CHECK}; }}"
    assert (await shop.drain(gate=gate(check), remote="origin"))["task"]["state"] == "merged"
    fresh_clone(shop, CHECK)


@pytest.mark.parametrize("rest", ["git rm -q lib", "git rm -q --cached lib && rm -rf lib/.git .gitmodules"])
async def test_a_submodule_may_be_removed_or_made_plain_files(shop, library, rest):
    shop.add(task=rest)
    assert (await shop.drain(remote="origin"))["task"]["state"] == "merged"
    assert (fresh_clone(shop) / "lib/code").exists() == ("--cached" in rest)
    assert "160000" not in shop.git("-C", shop.root / "remote.git", "ls-tree", "main")


@pytest.mark.parametrize("filled_by", ["treadle", "setup"])
async def test_what_setup_and_gates_leave_in_a_submodule_is_not_work(shop, library, filled_by):
    if filled_by == "setup":
        shop.git("submodule", "deinit", "-q", "lib")
    shop.add(task="touch new lib/build.log")
    setup = ["git submodule update --init && touch lib/made"]
    tasks = await shop.drain(gate=gate("date +%N > lib/code"), setup=setup, remote="origin")
    assert tasks["task"]["state"] == "merged"
    fresh_clone(shop, CHECK)


async def test_an_agent_that_takes_back_its_edit_in_a_submodule_lands(shop, library):
    script, told = listener("touch new; echo debug > lib/code", then="git -C lib checkout code")
    shop.add(task="task")
    assert (await shop.drain(script, remote="origin"))["task"]["state"] == "merged"
    assert "lib: this submodule holds work" in told[0]
    fresh_clone(shop, CHECK)
