"""`Sandbox.protected` naming a path that does not exist yet."""

import os

import pytest

from support import need
from treadle import Sandbox
from treadle._process.runner import run, start

ENV = {"PATH": os.defpath}


@pytest.fixture
def sandbox(tmp_path):
    need("bwrap")
    return Sandbox(kind="bwrap", writable=[tmp_path], protected=[tmp_path / "ci/rules"])


@pytest.mark.parametrize(
    "script",
    [
        "mkdir -p ci && echo x > ci/rules",
        "mkdir -p ci/rules && touch ci/rules/x",
        "rm -rf ci && mkdir -p ci/rules",
    ],
)
async def test_it_cannot_be_made_and_nothing_is_left_in_its_place(tmp_path, sandbox, script):
    done = await run(["sh", "-c", script], cwd=tmp_path, env=ENV, sandbox=sandbox)
    assert (done.exit_code != 0, list(tmp_path.iterdir())) == (True, [])


async def test_its_siblings_can_be_made(tmp_path, sandbox):
    await run(["sh", "-c", "mkdir -p ci && touch ci/other"], cwd=tmp_path, env=ENV, sandbox=sandbox)
    assert list((tmp_path / "ci").iterdir()) == [tmp_path / "ci/other"]


async def test_it_stays_protected_when_the_command_that_began_first_ends(tmp_path, sandbox):
    first = start(["cat"], cwd=tmp_path, env=ENV, sandbox=sandbox)
    await first.__aenter__()
    script = "read -r _; mkdir -p ci/rules && touch ci/rules/x"
    async with start(["sh", "-c", script], cwd=tmp_path, env=ENV, sandbox=sandbox) as second:
        await first.__aexit__(None, None, None)
        await second.stdin.aclose()
        assert await second.wait() != 0
    assert list(tmp_path.iterdir()) == []
