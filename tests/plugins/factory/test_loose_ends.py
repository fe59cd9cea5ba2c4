"""What an agent leaves half done in git, and what it leaves that a checkout would not have."""

import anyio
import pytest

from support import until
from support.cloning import listener, notes, slot_after, slots_of
from support.factory import Shop
from treadle_plugins import Gate

THREE_COMMITS = "for n in 1 2 3; do touch part$n; git add -A; git commit -qm $n; done"
STASH_CONFLICT = (
    "echo mine > base.txt; git stash -q; echo other > base.txt; git commit -qam Other; git stash pop"
)
COMMIT = "touch fix; git add fix; git commit -qm 'The fix'"


@pytest.mark.parametrize(
    ("moves", "named"),
    [
        ("git rebase --exec false main", "the rebase: it is half done"),
        ("git bisect start HEAD main", "the bisection: it is half done"),
        (
            "git revert -n HEAD; git commit -qm Undo; git cherry-pick main..HEAD^",
            "the cherry-pick or revert: ",
        ),
        (STASH_CONFLICT, "base.txt: it has conflict markers"),
        (f"{STASH_CONFLICT}; git commit -qam Unresolved", "base.txt: it has conflict markers"),
        (f"echo '* conflict-marker-size=32' > .gitattributes; {STASH_CONFLICT}", "base.txt: it has conflict"),
    ],
)
async def test_work_that_is_half_done_in_git_waits_for_a_person(shop, moves, named):
    script, told = listener(f"{THREE_COMMITS}; {moves}")
    shop.add(task="task")

    task = (await shop.drain(script))["task"]

    assert task["state"] == "parked" and named in task["reason"] and named in told[0]
    assert "part3" in shop.git("log", "--name-only", task["ref"])
    assert shop.files() == {"base.txt"}


async def test_an_agent_may_finish_its_rebase(shop):
    script, _ = listener(
        f"{THREE_COMMITS}; git rebase --exec 'test -e part2' main", then="git rebase --continue"
    )
    shop.add(task="task")
    await shop.drain(script)
    assert shop.files() == {"base.txt", "part1", "part2", "part3"}


async def test_a_conflict_is_remembered_past_a_gate_until_its_markers_are_gone(shop):
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(shop, slots, f"{STASH_CONFLICT} || git stash drop -q")
        await slots.commit(slot)
        assert [item.kind for item in (await slots.save(slot)).left_out] == ["conflict"]
        (slot.path / "base.txt").write_text("both\n")
        assert not (await slots.save(slot)).left_out


@pytest.mark.parametrize("name", ["base.txt", "$(printf 'caf\\351')"])
async def test_a_retry_lands_no_markers_that_parked_the_task(shop, name):
    conflict = f"touch {name}; git add -A; git commit -qm New; {STASH_CONFLICT.replace('base.txt', name)}"
    shop.add(task="task")
    await shop.drain(listener(conflict)[0])

    await shop.person.retry("task")
    task = (await shop.drain(listener("touch other")[0]))["task"]
    assert task["state"] == "parked" and "it has conflict markers" in task["reason"]

    await shop.person.retry("task")
    task = (await shop.drain(listener(f"echo both > {name}")[0]))["task"]
    assert task["state"] == "merged"


async def test_markers_that_a_file_always_had_are_no_conflict(shop):
    shop.commit({"base.txt": "<<<<<<< example\n1\n2\n3\nold\n"})
    moves = (
        "sed -i s/old/a/ base.txt; git stash -q; sed -i s/old/b/ base.txt; git commit -qam B; git stash pop"
    )
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(
            shop, slots, f"{moves}; git show stash:base.txt > base.txt; git stash drop -q"
        )
        assert not (await slots.save(slot)).left_out


async def test_markers_that_come_of_no_conflict_land(shop):
    shop.add(task="echo '<<<<<<< ours' > example; git add example")
    assert (await shop.drain())["task"]["state"] == "merged"


@pytest.mark.parametrize(
    ("moves", "subject"),
    [
        ("touch fix; git stash -qum 'The fix'", "On treadle: The fix"),
        (f"git checkout -qb side; {COMMIT}; git checkout -q main", "The fix"),
        (f"git checkout -q --detach; {COMMIT}; git checkout -q treadle", "The fix"),
        (f"git worktree add -q --detach $TMPDIR/tree; (cd $TMPDIR/tree; {COMMIT})", "The fix"),
        (
            f"git checkout -qb side; {COMMIT}; git checkout -q -; echo x > base.txt; "
            "git merge --autostash --no-ff --no-commit side",
            "On treadle: autostash",
        ),
    ],
)
async def test_a_commit_that_the_folder_lacks_is_kept_and_named(shop, moves, subject):
    script, told = listener(f"{moves}; touch rest")
    shop.add(task="task")

    task = (await shop.drain(script))["task"]

    assert ("rest" in shop.files(), "fix" in shop.files()) == (True, "autostash" in subject)
    assert all(f"({subject}): it is in a stash, on another" in text for text in (told[0], notes(shop)))
    assert subject in shop.git("log", "--format=%s", task["ref"])


@pytest.mark.parametrize(
    "moves",
    [
        f"git checkout -qb side; {COMMIT}; git checkout -q treadle; git merge -q side; git tag v1",
        f"{COMMIT}; git commit -q --amend -m Better; git checkout -q HEAD^; git checkout -q treadle",
        "touch fix; git stash -qu; git stash pop -q",
        "touch fix; echo x > base.txt; git stash -qu; git stash apply -q",
        f"git checkout -qb side; {COMMIT}; git checkout -q -; git merge -q --no-ff --no-commit side; rm fix",
        f"{THREE_COMMITS}; git branch backup; git reset -q --soft main; git commit -qm All",
        f"{THREE_COMMITS}; git checkout -q HEAD^; git checkout -q -; git reset -q main; rm part1",
        "touch fix; git add fix; git commit -q --amend --no-edit",
        "git checkout -q --orphan new; echo x > base.txt; git commit -qam New",
    ],
)
async def test_ordinary_use_of_git_leaves_nothing_out(shop, moves):
    async with slots_of(shop) as (slots, _):
        assert not (await slots.save(await slot_after(shop, slots, f"set -e; {moves}"))).left_out


async def test_a_commit_that_the_folder_lacks_is_still_named_after_a_gate(shop):
    async with slots_of(shop) as (slots, _):
        slot = await slot_after(shop, slots, "touch fix; git stash -qu; touch rest")
        await slots.commit(slot)
        assert [item.kind for item in (await slots.save(slot)).left_out] == ["aside"]
        (slot.path / "fix").touch()
        assert not (await slots.save(slot)).left_out


@pytest.mark.parametrize(
    "look", ["git checkout -q private^", "git checkout -q v1", "git branch mine private^"]
)
async def test_a_persons_commit_is_not_the_agents(shop, look):
    shop.git("checkout", "-qb", "private")
    diary = shop.commit({"diary": "one\n"})
    shop.git("tag", "-am", "Annotated", "v1")
    shop.commit({"diary": "two\n"})
    shop.git("checkout", "-q", "main")
    async with slots_of(shop) as (slots, _):
        saved = await slots.save(await slot_after(shop, slots, f"{look}; git checkout -q treadle; touch fix"))
    assert not saved.left_out and diary not in shop.git("rev-list", saved.commit)


async def test_an_agent_that_stays_on_an_old_commit_is_told_what_that_undoes(shop):
    tip = shop.commit({"feature": "x\n"})
    script, told = listener("git checkout -q HEAD^; touch fix", then="git checkout -q treadle")
    shop.add(task="task")
    await shop.drain(script)
    assert f"the target's commit {tip[:10]}: HEAD is not built on it" in told[0]
    assert shop.files() == {"base.txt", "feature", "fix"}


async def test_a_reviewer_reads_what_any_attempt_has_left_out(shop):
    tip = shop.commit({"feature": "x\n"})
    shop.add(task="task", fields={"review": True})
    await shop.drain(listener("git checkout -q HEAD^; echo BROKEN > fix")[0], attempts=1)
    await shop.person.retry("task")
    await shop.drain(listener("echo good > fix; git add fix; git commit -qm Fix; touch x; git stash -qu")[0])

    shop.configure()
    block = shop.treadle("task", "show", "task").stdout.partition("Left out by its agents:\n")[2]

    assert shop.states() == {"task": "review"}
    aside, behind = block.partition("\n\n")[0].splitlines()
    assert f"In an earlier attempt, the target's commit {tip[:10]}: HEAD is not built on it" in behind
    assert "it is in a stash" in aside


async def test_a_sparse_checkout_deletes_nothing(tmp_path):
    shop = Shop(tmp_path, {"docs/page": "old\n", "docs/gone": "", "src/code": "", "top": "old\n"})
    moves = "git sparse-checkout set docs; git update-index --skip-worktree top; rm docs/gone"
    shop.add(task=f"{moves}; echo new | tee top > docs/page")
    await shop.drain()
    assert shop.files() == {"docs/page", "src/code", "top"}
    assert [shop.git("show", f"main:{name}") for name in ("docs/page", "top")] == ["new", "new"]


@pytest.mark.parametrize(
    ("moves", "check"),
    [
        ("chmod 600 new", 'test "$(stat -c %a new)" = 600'),
        ("mkdir own; touch own/f; chmod 700 own", 'test "$(stat -c %a own)" = 700'),
        ("mkfifo pipe", "test -p pipe"),
        ("ln new same", "test new -ef same"),
        ("git tag v1", "git describe --tags"),
        ("git branch release", "git rev-parse --verify release"),
        ("git update-ref refs/remotes/origin/next HEAD", "git rev-parse --verify origin/next"),
        ("git config my.key 1", "git config my.key"),
        ("mkdir .git/hooks; touch .git/hooks/pre-push", "test -e .git/hooks/pre-push"),
    ],
)
async def test_a_pass_that_leans_on_what_git_does_not_hold_does_not_land(shop, moves, check):
    shop.add(task=f"touch new; {moves}")
    task = (await shop.drain(gate=Gate(commands=[f"test ! -e new || {check}"]), attempts=1))["task"]
    assert "fails the gate when merged" in task["reason"]


async def test_the_pass_of_a_slot_with_nothing_odd_still_counts(shop):
    shop.add(
        task="mkdir bin; touch bin/tool; chmod +x bin/tool; ln -s bin link; git add -A; git commit -qm Tool"
    )
    assert (await shop.drain())["task"]["state"] == "merged"
    assert not shop.records("batch")


@pytest.mark.parametrize("is_mended", [True, False])
async def test_a_retry_goes_on_with_what_a_person_has_mended_in_the_slot_that_stayed(shop, is_mended):
    shop.add(task="test -e one || { touch one; mkdir .GIT; echo two > .GIT/two; }")
    async with shop.factory() as factory, anyio.create_task_group() as group:
        group.start_soon(factory.run)
        await until(lambda: shop.states() == {"task": "parked"})
        if is_mended:
            (folder,) = shop.slots.glob("*/*/repo/.GIT")
            folder.rename(folder.with_name("mended"))
        await shop.person.retry("task")
        await until(lambda: shop.states() == {"task": "merged"})
        group.cancel_scope.cancel()
    assert ("mended/two" in shop.files()) == is_mended
    assert any(shop.slots.glob("*/*/repo")) != is_mended
    assert "missing from its work, or half done: .GIT/two." in shop.prompts("task")[-1]
