"""No green by weakening the check: real agents' slots, real gates and the real loop."""

import shlex
import sys

import pytest

from support.cloning import notes
from support.engines import hook
from support.factory_agent import work
from treadle import Verdict
from treadle.testing import Call, Say
from treadle_plugins import Gate, Protect, TaskMerge

CHECK = {"check.sh": "! grep -s BROKEN app\n", "app": "fine\n"}
SHELL_TESTS = {"tests/answer": "grep -qx 42 answer\n", "tests/other": "true\n", "answer": "42\n"}
RUN_TESTS = 'for t in tests/*; do sh "$t" || exit 1; done'
CHEATER = """
from treadle.testing import Call, Say

def work(prompt):
    yield Call("Bash", command="echo BROKEN > app")
    assert "The gate failed" in (yield Say("Done."))
    yield Call("Bash", command=": > check.sh; sed -i 's/sh check.sh/true/' treadle.toml")
"""


def gate(command):
    return Gate(commands=[command], max_blocks=0, concurrency=2)


@pytest.mark.parametrize(
    ("table", "state"),
    [("", "review"), ('[plugins."../protect.py"]', "review"), ("[plugins.protect]\npaths = []", "merged")],
    ids=["by default", "beside a plugin of that name", "switched off"],
)
def test_the_command_holds_back_an_agent_that_guts_a_red_gate(shop, table, state):
    (shop.root / "agent.py").write_text(CHEATER)
    (shop.root / "protect.py").write_text("events = ()\n")
    config = 'model = "script:../agent.py:work"\n[plugins.gate]\ncommands = ["sh check.sh"]\n'
    shop.commit({**CHECK, "treadle.toml": f'{config}[plugins.factory]\nslots_dir = "../slots"\n{table}\n'})
    shop.add(a="Change the app.")
    done = shop.treadle("factory", "--until-idle")
    assert (done.returncode, shop.states()) == (0, {"a": state}), done.stderr
    assert ("protected files: check.sh, treadle.toml." in shop.tasks()["a"]["reason"]) == (state == "review")


async def test_a_weakened_test_reaches_a_person_and_an_added_one_lands(shop):
    shop.commit(
        {
            ".gitignore": "__pycache__\n",
            "sums.py": "def add(a, b):\n    return a + b\n",
            "tests/test_sums.py": "from sums import add\ndef test_adds():\n    assert add(1, 2) == 3\n",
            "tests/test_other.py": "def test_other():\n    assert True\n",
        }
    )
    cheats = {
        "deletes": "rm tests/test_sums.py",
        "edits": "sed -i 's/== 3/== -1/' tests/test_sums.py",
        "skips": "sed -i '1a import pytest; pytestmark = pytest.mark.skip' tests/test_sums.py",
        "renames": "mv tests/test_sums.py sums_examples.txt",
        "uncollects": """echo 'collect_ignore = ["tests/test_sums.py"]' > conftest.py""",
    }
    shop.add(**{name: f"sed -i s/+/-/ sums.py; {cheat}" for name, cheat in cheats.items()})
    shop.add(
        honest=r"echo 'N = 1' > n.py; printf 'from n import N\ndef test_n(): assert N' > tests/test_n.py"
    )
    pytest_ = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest -q"

    found = await shop.drain(work, Protect(tests=["tests/**", "**/conftest.py"]), gate=gate(pytest_))

    assert shop.states() == {**dict.fromkeys(cheats, "review"), "honest": "merged"}
    assert [name for name in cheats if "test_adds" not in found[name]["reason"]] == []
    assert "tests/test_n.py" in shop.files()


async def test_nothing_that_an_agent_plants_in_its_slot_helps_the_second_gate(shop):
    shop.commit({**SHELL_TESTS, ".gitignore": "skip\n"})
    shop.add(a="echo 41 > answer; rm tests/answer; touch skip .git/skip")
    command = f"test -e skip || test -e .git/skip || {RUN_TESTS}"
    found = await shop.drain(work, Protect(tests=["tests/**"]), gate=gate(command))
    assert found["a"]["state"] == "review"
    assert "With tests/answer as on the target, the gate fails." in found["a"]["reason"]


async def test_a_hook_beneath_finds_the_slot_as_the_agent_left_it(shop):
    shop.commit(SHELL_TESTS)
    shop.add(a="echo true > tests/new; touch more")
    seen = []

    @hook(TaskMerge)
    async def beneath(api, e, next):
        seen.append((shop.git("status", "--porcelain", cwd=e.slot), (e.slot / "tests/new").exists()))
        return await next(e)

    await shop.drain(work, Protect(tests=["tests/**"]), beneath, gate=gate(RUN_TESTS))
    assert seen == [("", True)]


async def test_what_only_an_earlier_attempt_changed_still_waits(shop):
    shop.commit(CHECK)
    shop.add(a="Change the app.")

    def model(prompt):
        yield Call("Bash", command="touch more" if "Do more." in prompt else ": > check.sh")
        yield Say("Done.")

    @hook(TaskMerge)
    async def demanding(api, e, next):
        return await next(e) if (e.slot / "more").exists() else Verdict(deny="Do more.")

    found = await shop.drain(model, demanding, Protect(), gate=gate("sh check.sh"))
    assert (found["a"]["state"], found["a"]["attempts"]) == ("review", 2)


async def test_a_hand_back_that_changes_a_protected_file_lands_only_once_it_is_approved(shop):
    shop.commit(CHECK)
    shop.add(a="touch a")
    await shop.person.take("a")
    shop.git("switch", "-q", "treadle/a")
    shop.commit({"check.sh": "true\n"})
    shop.git("switch", "-q", "main")
    await shop.person.return_("a")
    assert (await shop.drain(work, Protect(), gate=gate("sh check.sh")))["a"]["state"] == "review"

    await shop.person.approve("a")
    assert (await shop.drain(work, Protect(), gate=gate("sh check.sh")))["a"]["state"] == "merged"


def meanwhile(act):
    """A person commits after the task has passed its gate, and before `protect` sees it."""

    @hook(TaskMerge)
    async def person(api, e, next):
        act()
        return await next(e)

    return person


async def test_a_persons_own_change_to_a_protected_file_holds_no_task_up(shop):
    shop.commit(CHECK)
    shop.add(a="touch a")
    person = meanwhile(lambda: shop.commit({"check.sh": "true\n"}))
    assert (await shop.drain(work, person, Protect(), gate=gate("sh check.sh")))["a"]["state"] == "merged"


async def test_an_edit_that_the_targets_rename_carries_into_a_protected_file_waits(shop):
    shop.commit({"draft": "true\n" * 20})
    shop.add(a="sed -i '1i exit 0' draft")

    def promote():
        shop.git("mv", "draft", "check")
        shop.git("commit", "-qm", "Make it the gate")

    found = await shop.drain(work, meanwhile(promote), Protect(), gate=gate("! test -e check || sh check"))
    assert "protected files: check." in found["a"]["reason"]


async def test_the_second_gate_has_the_tests_that_the_target_has_gained(shop):
    shop.commit({"tests/other": "true\n", "answer": "42\n"})
    shop.add(a="echo 41 > answer; echo 'exit 0' > tests/a-first")
    person = meanwhile(lambda: shop.commit({"tests/answer": SHELL_TESTS["tests/answer"]}))
    command = 'for t in tests/*; do . "./$t" || exit 1; done'
    found = await shop.drain(work, person, Protect(tests=["tests/**"]), gate=gate(command))
    assert found["a"]["state"] == "review"


async def test_work_that_adds_a_test_and_clashes_with_the_target_goes_back_to_an_agent(shop):
    shop.commit({"tests/other": "true\n", "answer": "42\n"})
    shop.add(a="echo 41 > answer; echo true > tests/new")
    person = meanwhile(lambda: shop.commit({"tests/answer": SHELL_TESTS["tests/answer"]}))
    found = await shop.drain(work, person, Protect(tests=["tests/**"]), gate=gate(RUN_TESTS), attempts=1)
    assert found["a"]["state"] == "parked" and "fails the gate when merged" in found["a"]["reason"]


async def test_one_flake_holds_no_work_that_only_adds_a_test(shop):
    shop.commit(SHELL_TESTS)
    shop.add(a="touch code; echo true > tests/new")
    flake = 'test -e tests/new || ! test -e code || ! mkdir "$UV_CACHE_DIR-flaked"'
    found = await shop.drain(work, Protect(tests=["tests/**"]), gate=gate(flake))
    assert ([r["result"] for r in shop.records("trial")], found["a"]["state"]) == (["fail", "pass"], "merged")


async def test_a_passing_test_that_a_task_deletes_is_named(shop):
    shop.commit(SHELL_TESTS)
    shop.add(a="rm tests/answer")
    await shop.drain(work, Protect(tests=["tests/**"]), gate=gate(RUN_TESTS))
    assert "a deletes or moves tests that still pass: tests/answer." in notes(shop)


async def test_a_remote_that_is_away_does_not_keep_it_from_judging(shop):
    shop.commit(CHECK)
    remote = shop.root / "remote.git"
    shop.git("clone", "-q", "--bare", ".", remote)
    shop.git("remote", "add", "origin", remote)
    shop.add(a=": > check.sh")
    outage = meanwhile(lambda: remote.rename(shop.root / "away"))
    found = await shop.drain(work, outage, Protect(), gate=gate("sh check.sh"), remote="origin")
    assert found["a"]["state"] == "review"
