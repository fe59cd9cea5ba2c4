"""Git shows a gate in a slot what it shows in the checkout."""

import pytest

from support.cloning import add_remote, fresh_clone, plain_git
from treadle_plugins import Gate
from treadle_plugins.factory.slots.origin import public_address


def changed_files_gate(target):
    return f'for f in $(git diff --name-only {target}...HEAD); do ! grep -H BROKEN "$f" || exit 1; done'


@pytest.mark.parametrize(("target", "remote"), [("main", None), ("origin/main", None), ("main", "origin")])
async def test_a_gate_over_the_changed_files_judges_as_by_hand(shop, target, remote):
    shop.commit({"legacy": "BROKEN\n"})
    if remote:
        add_remote(shop)
    on_main = "git checkout -q main && echo BROKEN > bad && git add . && git commit -qm Bad"
    shop.add(good="touch good", bad="echo BROKEN > bad", on_main=on_main)
    gate = Gate(commands=[changed_files_gate(target)], max_blocks=0)

    await shop.drain(gate=gate, remote=remote, attempts=1, slots=3)

    assert shop.states() == {"good": "merged", "bad": "parked", "on_main": "parked"}
    fresh_clone(shop, changed_files_gate(target))


async def test_the_merge_gate_sees_the_change_against_the_tip(shop):
    add_remote(shop)
    shop.add(task="touch new")
    # Only the agent's own slot has the file `.git/agent`.
    shop.add(after=["task"], second="touch second .git/agent")
    gate = Gate(commands=['test -e .git/agent || test "$(git diff --name-only main...HEAD)" != second'])
    tasks = await shop.drain(gate=gate, remote="origin", attempts=1, setup=["true"])
    assert tasks["task"]["state"] == "merged"
    assert "fails the gate when merged" in tasks["second"]["reason"]


async def test_a_slot_has_the_checkouts_tags_and_branches(shop):
    shop.git("tag", "-am", "One", "v1")
    shop.git("branch", "develop")
    shop.git("branch", "treadle/taken")
    shop.commit({"later": ""})
    add_remote(shop)
    shop.git("remote", "set-head", "origin", "main")
    look = "git describe main; git rev-parse develop origin/main; git rev-parse --abbrev-ref origin main@{u}"
    shop.add(task=f"({look}) > seen")
    expected = "\n".join(shop.git(*command.split()[1:]) for command in look.split("; "))

    await shop.drain(remote="origin")

    assert (fresh_clone(shop) / "seen").read_text().strip() == expected


async def test_branches_and_tags_that_a_slot_came_with_are_not_work(shop):
    shop.git("checkout", "-qb", "private")
    shop.commit({"private": ""})
    shop.git("tag", "-am", "Private", "v0")
    shop.git("checkout", "-q", "main")
    shop.add(task="true")
    task = (await shop.drain())["task"]
    assert (task["state"], task["ref"]) == ("no-change", None)


async def test_a_slot_has_the_remotes_address_without_its_credentials(shop):
    plain_git(shop).git("remote", "add", "origin", "https://me:dummy-secret@forge.invalid/team/project.git")
    shop.add(task="git remote get-url origin > seen; grep -rs dummy-secret .git ../saved.git >> seen")
    await shop.drain()
    assert shop.git("show", "main:seen") == "https://forge.invalid/team/project.git"


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://token@forge.invalid:8443/a.git?key=dummy", "https://forge.invalid:8443/a.git"),
        ("https://me:p@ss@forge.invalid/a.git", "https://forge.invalid/a.git"),
        ("ssh://git:dummy@forge.invalid/a.git", "ssh://git@forge.invalid/a.git"),
        ("git@forge.invalid:team/a.git", "git@forge.invalid:team/a.git"),
    ],
)
def test_an_address_loses_only_its_credentials(url, public):
    assert public_address(url) == public


@pytest.mark.parametrize("target", ["treadle", "treadle/next"])
async def test_a_target_may_have_the_name_of_a_slots_own_branch(shop, target):
    shop.git("checkout", "-qb", target)
    shop.add(good="touch good", bad="echo BROKEN > bad")
    await shop.drain(gate=Gate(commands=[changed_files_gate(target)], max_blocks=0), attempts=1)
    assert shop.states() == {"good": "merged", "bad": "parked"}
