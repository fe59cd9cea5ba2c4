"""What people do with a task's branch: rebase it, go on committing, and run commands from it."""

import subprocess

import pytest

from support import until
from support.cloning import listener, notes
from support.factory import GATE
from treadle_plugins import Gate, Refused

PLUGIN = """
import os, sys
from treadle import on

sys.path.append(os.getcwd())
import helper

@on("turn.start")
async def listen(api, e, next):
    return await next(e)
"""


@pytest.fixture
async def taken(shop):
    shop.add(a="echo agent > a")
    await shop.drain(review=True)
    await shop.person.take("a")
    return shop


@pytest.mark.parametrize(
    ("moves", "then"),
    [
        (
            "git switch -qc try; touch idea; git add .; git commit -qm Idea; git switch -q -; echo good > a",
            None,
        ),
        ("touch idea; git stash -qu; echo good > a; git add a; git commit -qm Good", None),
        (
            "echo BROKEN > a; git add a; git commit -qm Good",
            "echo good > a; git commit -qa --amend --no-edit",
        ),
        ("echo BROKEN > a", "git reset -q --soft main; echo good > a"),
        ("git commit -q --amend -m Reworded; echo good > a", None),
    ],
)
async def test_a_rebase_of_the_branch_keeps_just_the_work(shop, moves, then):
    shop.add(a="a")
    await shop.drain(listener(moves, then=then)[0], gate=Gate(commands=[GATE]), review=True)
    shop.commit({"meanwhile": ""})
    await shop.person.take("a")

    shop.git("rebase", "-q", "main", "treadle/a")
    await shop.person.return_("a")
    shop.git("switch", "-q", "main")
    await shop.drain()

    assert (shop.files(), shop.git("show", "main:a")) == ({"base.txt", "meanwhile", "a"}, "good")


async def test_the_branch_has_the_agents_own_commits_from_each_attempt(shop):
    shop.add(a="a")
    await shop.drain(
        listener("touch one; git add .; git commit -qm One --author='Agent <a@b>'")[0], review=True
    )
    await shop.person.reject("a", "More.")
    await shop.drain(listener("touch two; git add .; git commit -qm Two")[0], review=True)

    await shop.person.take("a")
    assert shop.git("log", "--format=%s %an", "main..treadle/a") == "Two Shop Keeper\nOne Agent"

    await shop.person.return_("a")
    await shop.drain()
    assert (await shop.person.gc()).kept == []


@pytest.mark.parametrize("has_target_moved", [False, True])
async def test_a_commit_after_the_return_is_not_left_behind(taken, has_target_moved):
    taken.commit_on("treadle/a", {"a": "typo\n"})
    await taken.person.return_("a")
    if has_target_moved:
        taken.commit({"meanwhile": ""})
    await taken.drain(review=True)
    taken.commit_on("treadle/a", {"a": "mended\n"})

    with pytest.raises(Refused, match="treadle/a has a commit that has not been gated"):
        await taken.person.approve("a")
    await taken.person.take("a")
    await taken.person.return_("a")
    await taken.drain()

    assert taken.git("show", "main:a") == "mended"


@pytest.mark.parametrize("has_run", [False, True])
async def test_a_retry_goes_on_from_commits_that_were_never_returned(shop, has_run):
    shop.add(a="echo agent > a")
    if has_run:
        await shop.drain(review=True)
    await shop.person.take("a")
    shop.commit_on("treadle/a", {"mine": ""})
    await shop.person.cancel("a")
    await shop.person.retry("a")
    await shop.drain()
    assert shop.files() == {"base.txt", "a", "mine"}


async def test_a_branch_with_no_commit_brings_back_nothing_that_the_target_has_dropped(shop):
    shop.commit({"mistake": ""})
    shop.add(a="touch a")
    await shop.person.take("a")
    await shop.person.cancel("a")
    shop.git("reset", "-q", "--hard", "HEAD^")
    await shop.person.retry("a")
    await shop.drain()
    assert shop.files() == {"base.txt", "a"}


async def test_a_commit_on_the_ref_is_handed_over_on_a_straight_history(shop):
    shop.add(a="touch idea; git stash -qu; touch a")
    ref = (await shop.drain(review=True))["a"]["ref"]
    shop.git("switch", "-q", "--detach", ref)
    shop.git("update-ref", ref, shop.commit({"mine": ""}))
    await shop.person.take("a")
    assert not shop.git("rev-list", "--merges", "treadle/a")
    assert shop.files("treadle/a") == {"base.txt", "a", "mine"}


async def test_an_approval_names_commits_that_the_work_has_moved_away_from(taken):
    await taken.person.return_("a", "Go on.")
    await taken.drain(listener("touch more")[0], review=True)
    await taken.person.approve("a")
    assert "your commits" not in notes(taken)

    await taken.person.edit("a", review=True)
    await taken.person.take("a")
    await taken.person.return_("a", "And on.")
    await taken.drain(listener("touch most")[0], review=True)
    taken.commit_on("treadle/a", {"mine": ""})
    await taken.person.approve("a")
    assert "a goes on without your commits on treadle/a" in notes(taken)


async def test_a_return_names_a_new_file_that_was_never_added(taken):
    taken.git("switch", "-q", "treadle/a")
    taken.write({"forgotten.py": ""})
    await taken.person.return_("a")
    assert "has uncommitted changes, in forgotten.py" in notes(taken)


async def test_a_return_waits_for_the_end_of_a_rebase(taken):
    rebase = ["git", "rebase", "--exec", "false", "main", "treadle/a"]
    subprocess.run(rebase, cwd=taken.repo, env=taken.env, capture_output=True)
    with pytest.raises(Refused, match="A rebase of treadle/a is under way"):
        await taken.person.return_("a")


async def test_new_text_for_returned_work_takes_an_agent(taken):
    await taken.person.return_("a")
    await taken.person.edit("a", text="echo five > a")
    await taken.drain(review=True)
    await taken.person.edit("a", text="echo six > a")
    assert "The work of a is for the old text" in notes(taken)
    await taken.person.approve("a")
    await taken.drain()
    assert taken.git("show", "main:a") == "five"


async def test_commands_in_a_worktree_of_the_branch_use_the_checkouts_queue(taken):
    taken.configure()
    taken.git("worktree", "add", "-q", folder := taken.root / "worktree", "treadle/a")
    for branch in ("--detach", "treadle/a"):  # A command on no branch makes an empty queue there.
        taken.git("switch", "-q", branch, cwd=folder)
        taken.treadle("status", cwd=folder)
    for command in (["task", "return", "a"], ["task", "add", "touch b"], ["factory", "--until-idle"]):
        done = taken.treadle(*command, cwd=folder)
        assert done.returncode == 0, done.stderr
    assert taken.files() == {"base.txt", "a", "b"}


async def test_a_worktree_of_another_branch_has_a_queue_of_its_own(taken):
    taken.git("worktree", "add", "-qb", "next", folder := taken.root / "worktree")
    assert "No tasks" in taken.treadle("status", cwd=folder).stdout


@pytest.mark.parametrize("name", ["treadle.toml", "plugin.py", "helper.py", "other.py"])
async def test_no_loop_runs_by_settings_that_have_not_landed(shop, name):
    shop.configure()
    settings = (shop.repo / "treadle.toml").read_text() + '[plugins."./plugin.py"]\n'
    shop.write({".git/info/exclude": "__pycache__\n"})
    shop.commit({"treadle.toml": settings, "plugin.py": PLUGIN, "helper.py": ""})
    shop.add(a=f'echo \'{"#" * (name != "plugin.py")}open("ran", "w")\' >> {name}', fields={"review": True})
    shop.treadle("factory", "--until-idle")
    await shop.person.take("a")
    shop.git("switch", "-q", "treadle/a")
    shop.git("branch", "backup")
    shop.add(b="touch b")

    done = shop.treadle("factory", "--until-idle")

    if name == "other.py":
        assert shop.landed() == ["b"], done.stderr
    else:
        assert (done.returncode, shop.landed(), (shop.repo / "ran").exists()) == (2, [], False)
        assert f"treadle/a is checked out, and changes {name}." in done.stderr


async def test_settings_that_the_remotes_target_has_stop_no_loop(taken):
    taken.configure(gate="sh check.sh")
    taken.git("switch", "-q", "--detach")
    taken.git("update-ref", "refs/remotes/origin/main", taken.commit({"check.sh": "true\n"}))
    taken.git("rebase", "-q", "origin/main", "treadle/a")
    done = taken.treadle("factory", "--until-idle")
    assert "Tasks land on the branch main" in done.stderr


async def test_commands_for_the_agent_of_a_dead_loop_promise_nothing_untrue(shop):
    shop.configure(takeover=1)
    shop.add(a="touch draft # hang")
    with shop.worker():
        await until(lambda: shop.records("tool.result"))
    await until(lambda: "no-loop" in shop.tasks()["a"]["causes"])
    assert "Its next agent will read this" in shop.treadle("task", "send", "a", "Hello.").stderr
    await shop.person.cancel("a")
    assert "at the loop's next start" in shop.treadle("task", "diff", "a").stderr
