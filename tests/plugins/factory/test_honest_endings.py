"""An agent that did not do the work can say so, and one that a remote or a gate turns down hears why."""

import pytest

from support.factory import Shop
from support.factory_agent import work
from treadle.testing import Call, Say
from treadle_plugins import Gate

NO_BIG_FILES = """#!/bin/sh
set -e
while read old new ref; do
    git ls-tree -r -l "$new" | awk '$4 > 1000000 { print "Too large: " $5; found = 1 } END { exit found }'
done
"""
PROTECTED = """#!/bin/sh
while read old new ref; do
    [ "$ref" != refs/heads/main ] || { echo "main is protected, so $new needs a pull request"; exit 1; }
done
"""


def cannot(answer_when_asked, heard):
    def script(prompt):
        if prompt != "Impossible.":
            return (yield from work(prompt))
        heard.append((yield Say("I could not do this.")))
        yield answer_when_asked
        heard.append((yield Say("That is all.")))

    return script


async def test_an_agent_that_gives_up_parks_its_task_and_the_next_one_waits(shop):
    shop.add(a="Impossible.")
    shop.add(later="touch later", after=["a"])
    heard = []

    found = await shop.drain(cannot(Call("give_up", reason="The API is gone."), heard))

    assert "give_up" in heard[0]
    assert shop.states() == {"a": "parked", "later": "queued"}
    assert "The API is gone." in found["a"]["reason"]
    assert "It said: That is all." in shop.treadle("status").stdout


async def test_an_agent_that_changed_nothing_is_asked_only_once(shop):
    shop.add(a="Impossible.")
    heard = []
    found = await shop.drain(cannot(Say("It was there already."), heard))
    assert (found["a"]["state"], len(heard)) == ("no-change", 1)
    assert "I could not do this.\nIt was there already." in found["a"]["reason"]


async def test_an_agent_that_is_asked_may_still_do_the_work(shop):
    shop.add(a="Impossible.")
    assert (await shop.drain(cannot(Call("Bash", command="touch a"), [])))["a"]["state"] == "merged"


async def test_the_work_of_an_agent_that_gives_up_is_kept_and_does_not_land(shop):
    shop.add(a="Work.")

    def script(prompt):
        yield Call("Write", file_path="half", content="")
        yield Call("give_up", reason="Too hard.")

    found = await shop.drain(script)

    assert (found["a"]["state"], shop.landed()) == ("parked", [])
    assert "half" in shop.files(found["a"]["ref"])


async def test_an_agent_waits_for_another_task_at_no_attempt(shop):
    shop.add(user="Use the library.", library="touch library")

    def script(prompt):
        if not prompt.startswith("Use"):
            yield from work(prompt)
        elif "It waited for library" in prompt:
            yield Call("Bash", command="test -e draft && cp library used")
        else:
            yield Call("Write", file_path="draft", content="")
            yield Call("wait_for_task", task_id="library")

    found = await shop.drain(script, slots=1, attempts=1)

    assert (shop.landed(), found["user"]["attempts"]) == (["library", "user"], 1)
    assert "used" in shop.files()


@pytest.mark.parametrize("rewrite", ["commit --amend --no-edit --date=2001-01-01", "reset --hard HEAD^"])
async def test_no_agent_waits_for_a_merged_task_whose_commit_a_person_has_rewritten(shop, rewrite):
    shop.add(library="touch library")
    await shop.drain()
    shop.git(*rewrite.split())
    shop.add(user="Use it.")
    heard = []

    def script(prompt):
        if not heard:
            heard.append((yield Call("wait_for_task", task_id="library")))
        yield Call("Bash", command="touch used")

    await shop.drain(script)
    assert "library is merged, so to wait would bring nothing more" in heard[0]


async def test_a_filed_task_can_be_filed_again_to_come_first(shop):
    shop.add(a="File it.")

    def script(prompt):
        if prompt == "File it.":
            yield Call("file_task", text="touch helper")
            filed = yield Call("file_task", text="touch helper", after_this=False)
            yield Call("wait_for_task", task_id=filed.removeprefix("Filed as ").rstrip("."))
        else:
            yield from work("touch used" if "It waited" in prompt else prompt)

    await shop.drain(script, slots=1)
    assert shop.files() == {"base.txt", "helper", "used"}


async def test_filing_again_keeps_the_order_that_a_person_has_set(shop):
    shop.add(a="File it.")

    def script(prompt):
        yield Call("file_task", text="touch helper", after_this=False)
        yield Call("give_up", reason="Not yet.")

    await shop.drain(script, park_filed=True)
    (helper,) = shop.states().keys() - {"a"}
    await shop.person.edit(helper, after="a")
    await shop.person.retry("a")
    await shop.drain(script, park_filed=True)
    assert (await shop.person.show(helper))["after"] == ["a"]


async def test_a_wait_that_could_never_end_is_refused(shop):
    shop.add(a="Wait.")
    shop.add(later="true", after=["a"])
    heard = []

    def script(prompt):
        for name in ("later", "a", "nobody") if prompt == "Wait." else ():
            heard.append((yield Call("wait_for_task", task_id=name)))
        yield Call("Bash", command="echo more >> file")

    await shop.drain(script)

    assert "a cycle" in heard[0]
    assert all("These are open:\nlater: true" in text for text in heard[1:])
    assert shop.landed() == ["a", "later"]


@pytest.fixture
def cloned(shop):
    remote = shop.root / "remote.git"
    shop.git("clone", "-q", "--bare", ".", remote)
    return Shop(shop.root / "worker", clone=remote)


def set_hook(shop, script):
    hook = shop.root.parent / "remote.git/hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(script)
    hook.chmod(0o755)
    return hook


async def test_a_push_that_is_refused_for_its_content_goes_to_that_tasks_agent(cloned):
    set_hook(cloned, NO_BIG_FILES)
    cloned.add(big="touch wanted; head -c 2000000 /dev/zero > product", small="touch small")
    await cloned.drain(review=True, remote="origin")
    await cloned.person.approve(["big", "small"])

    def script(prompt):
        assert "Too large: product" in prompt
        yield Call("Bash", command="rm product")

    found = await cloned.drain(script, remote="origin")

    assert [(task["state"], task["attempts"]) for task in found.values()] == [("merged", 2), ("merged", 1)]
    fresh = Shop(cloned.root / "fresh", clone=cloned.root.parent / "remote.git")
    assert (fresh.files(), sorted(fresh.landed())) == ({"base.txt", "small", "wanted"}, ["big", "small"])
    assert len(fresh.git("log", "--oneline", "--all").splitlines()) == 3


@pytest.mark.parametrize(
    "words", ["main is protected", "main is protected (request r$$-x at $(date +%T.%N))"]
)
async def test_a_branch_that_takes_no_push_pauses_the_loop_and_blames_nobody(cloned, words):
    hook = set_hook(cloned, PROTECTED.replace("main is protected", words))
    cloned.add(a="touch a")
    cloned.add(later="touch later", after=["a"])

    found = await cloned.drain(remote="origin", attempts=1)

    assert (found["a"]["state"], found["a"]["attempts"]) == ("merging", 1)
    assert "main is protected" in found["a"]["reason"]
    assert found["a"]["needs_person"] and "treadle resume" in found["a"]["reason"]
    assert "treadle resume" in cloned.records("hold")[0]["reason"]
    hook.unlink()
    await cloned.person.resume()
    await cloned.drain(remote="origin")
    assert cloned.landed() == ["a", "later"]


async def test_a_cancelled_task_whose_push_got_through_counts_as_merged(cloned):
    remote, away = cloned.root.parent / "remote.git", cloned.root.parent / "away.git"
    # The remote takes the push, and goes away before it has answered.
    vanish = f'#!/bin/sh\n[ "$1" != committed ] || {{ rm "$0"; mv {remote} {away}; kill -9 $PPID; }}\n'
    set_hook(cloned, vanish).rename(remote / "hooks/reference-transaction")
    cloned.add(a="touch a")
    cloned.add(later="touch later", after=["a"])
    assert (await cloned.drain(remote="origin"))["a"]["state"] == "merging"
    await cloned.person.cancel(["a"])
    away.rename(remote)

    await cloned.drain(remote="origin")

    assert cloned.states() == {"a": "merged", "later": "merged"}
    assert cloned.landed(remote) == ["a", "later"]


async def test_a_hook_that_refuses_once_blames_nobody(cloned):
    set_hook(cloned, '#!/bin/sh\n[ -e tried ] || { touch tried; echo "Try later."; exit 1; }\n')
    cloned.add(a="touch a")
    assert (await cloned.drain(remote="origin", attempts=1))["a"]["state"] == "merged"


@pytest.mark.parametrize(
    ("script", "warns"), [(PROTECTED, True), (NO_BIG_FILES, False)], ids=["protected", "open"]
)
def test_doctor_warns_of_a_branch_that_takes_no_push_and_moves_nothing(cloned, script, warns):
    set_hook(cloned, script)
    cloned.configure("true", remote="origin")
    before = cloned.git("ls-remote", "origin")
    assert ("main is protected" in cloned.treadle("doctor").stdout) == warns
    assert cloned.git("ls-remote", "origin") == before


@pytest.fixture
def scripted(shop):
    shop.write({"check.sh": "#!/bin/sh\ntrue\n"})
    (shop.repo / "check.sh").chmod(0o755)
    shop.commit({"check.sh": "#!/bin/sh\ntrue\n"})
    return shop


@pytest.mark.parametrize(
    ("slip", "mend"), [("chmod -x check.sh", "chmod +x check.sh"), ("mv check.sh x", "mv x check.sh")]
)
async def test_an_agent_that_keeps_the_gate_from_running_is_told(scripted, slip, mend):
    scripted.add(a="Work.")
    heard = []

    def script(prompt):
        yield Call("Bash", command=f"touch a; {slip}")
        heard.append((yield Say("Done.")))
        yield Call("Bash", command=mend)

    found = await scripted.drain(script, gate=Gate(commands=["./check.sh"]), attempts=1)

    assert (found["a"]["state"], "`./check.sh` ended with exit code 12" in heard[0]) == ("merged", True)


async def test_a_gate_whose_program_has_left_the_machine_blames_no_agent(shop):
    program = shop.root / "checker"
    program.symlink_to("/bin/true")
    shop.add(a="touch a")

    def script(prompt):
        program.unlink()
        yield from work(prompt)

    found = await shop.drain(script, gate=Gate(commands=[str(program)], max_blocks=0), attempts=1)

    assert (found["a"]["state"], found["a"]["attempts"]) == ("queued", 0)
    assert "fails its own gate" in found["a"]["reason"]
