"""Signing the commits that land, and the operator's command on their messages."""

import subprocess

import pytest

from support import need
from support.cloning import add_remote, fresh_clone, plain_git
from support.factory import Shop
from treadle import SetupError
from treadle.testing import Call, Say
from treadle_plugins import Factory

CONVENTIONAL = "head -1 \"$1\" | grep -q '^feat: ' || { echo Begin with feat.; exit 1; }\n"


@pytest.fixture
def shop(tmp_path):
    return plain_git(Shop(tmp_path))


@pytest.fixture
def signings(shop):
    """Sets the shop up to sign with a throwaway key. The file that it gives has a line for each signature."""
    need("ssh-keygen")
    key, signers, program, calls = (shop.root / name for name in ("key", "signers", "signer", "calls"))
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], env=shop.env, check=True)
    signers.write_text(f"shop@example.invalid {key.with_suffix('.pub').read_text()}")
    program.write_text(f'#!/bin/sh\n[ "$2" != sign ] || echo signed >> {calls}\nexec ssh-keygen "$@"\n')
    program.chmod(0o755)
    shop.git("config", "gpg.format", "ssh")
    shop.git("config", "gpg.ssh.program", program)
    shop.git("config", "gpg.ssh.allowedSignersFile", signers)
    shop.git("config", "user.signingKey", key)
    return calls


async def test_the_agents_one_commit_gives_the_subject_and_its_trailers(shop):
    shop.add(
        task="Make a file called work, and put it beside the others where everybody will find it at once"
    )

    def script(prompt):
        yield Call("Bash", command="touch work; git add work; git commit -qsm 'Add work'")
        yield Say("Done.")

    await shop.drain(script)

    shown = shop.git("log", "-1", "--format=%s%n%(trailers:keyonly)").splitlines()
    assert shown == ["Add work", "Signed-off-by", "Treadle-Task", "Treadle-Work"]
    fresh_clone(shop)


async def test_each_commit_that_lands_is_signed(shop, signings):
    shop.add(one="touch one", two="touch two")
    tasks = await shop.drain(sign=True)
    signed = {f"{task['commit']} G" for task in tasks.values()}
    assert set(shop.git("log", "-2", "--format=%H %G?").splitlines()) == signed
    fresh_clone(shop)


async def test_a_landing_that_is_tried_again_is_signed_and_checked_once(shop, signings):
    refusing, tries = add_remote(shop) / "hooks/pre-receive", shop.root / "tries"
    # The remote's branch is locked for the first two pushes.
    lock = "refs/heads/main.lock"
    refusing.write_text(
        f"#!/bin/sh\necho >> {tries}; touch {lock}; [ $(wc -l < {tries}) -lt 3 ] || rm {lock}\n"
    )
    refusing.chmod(0o755)
    shop.add(task="touch work")

    tasks = await shop.drain(sign=True, remote="origin", message_command=f"echo checked >> {signings}; :")

    assert tasks["task"]["state"] == "merged" and tries.read_text() == "\n" * 3
    assert signings.read_text().split() == ["checked", "signed"]
    fresh_clone(shop)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"sign": True}, "could not be signed"), ({"message_command": "./absent"}, "could not run")],
)
async def test_a_signer_or_a_command_that_cannot_run_blames_no_agent(shop, signings, options, cause):
    (shop.root / "key").unlink()
    shop.add(task="touch work")
    task = (await shop.drain(**options))["task"]
    assert (task["state"], task["attempts"]) == ("merging", 1) and cause in task["reason"]
    assert "work" not in shop.files()


async def test_the_checkouts_command_edits_the_message_and_not_the_agents_version(shop):
    shop.commit({"hook": "git interpret-trailers --in-place --trailer 'Change-Id: I1' \"$1\"\n"})
    shop.add(task="echo exit 1 > hook")
    await shop.drain(message_command="sh hook")
    assert shop.git("log", "-1", "--format=%(trailers:key=Change-Id)") == "Change-Id: I1"
    assert shop.landed() == ["task"]
    fresh_clone(shop)


async def test_a_refused_message_goes_to_an_agent_who_can_replace_all_of_it(shop):
    shop.commit({"hook": f'{CONVENTIONAL}! grep -q Rude "$1"\n'}, "feat: check messages")
    shop.add(task="Rude words")

    def script(prompt):
        mend = "git reset -q --soft main; git commit -qm 'feat: add work'"
        yield Call("Bash", command=mend if "Begin with feat." in prompt else "touch work")
        yield Say("Done.")

    task = (await shop.drain(script, message_command="sh hook"))["task"]

    assert (task["state"], task["attempts"]) == ("merged", 2)
    assert shop.git("log", "-1", "--format=%B").startswith("feat: add work\n\nTreadle-Task")
    fresh_clone(shop)


async def test_a_command_that_refuses_the_targets_message_too_parks_the_task(shop):
    shop.add(task="touch work")
    task = (await shop.drain(message_command="echo No such module; false"))["task"]
    assert (task["state"], task["attempts"]) == ("parked", 1) and "No such module" in task["reason"]


def test_an_empty_command_is_refused():
    with pytest.raises(SetupError, match="message_command cannot be empty"):
        Factory(message_command=" ")
