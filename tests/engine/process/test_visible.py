"""`Sandbox.visible`: entries of a hidden folder that a command sees all the same."""

import os

import pytest

from support import need
from treadle import Sandbox
from treadle._process.runner import run

FILES = ["code", "env/tool", "env/secret", "secret"]
LINKS = {"to-tool": "env/tool", "to-code": "code"}


@pytest.mark.parametrize("kind", ["bwrap", "landlock"])
async def test_only_they_can_be_read_and_never_a_secret_among_them(tmp_path, kind):
    need("bwrap")
    (tmp_path / "env").mkdir()
    for name in FILES:
        (tmp_path / name).write_text("text")
    for name, target in LINKS.items():
        (tmp_path / name).symlink_to(target)
    sandbox = Sandbox(
        kind=kind,
        hidden=[tmp_path, tmp_path / "secret", tmp_path / "env/secret"],
        visible=[tmp_path / name for name in ("env", "secret", "gone", *LINKS)],
    )
    done = await run(
        ["grep", "-l", "text", *FILES, *LINKS], cwd=tmp_path, env={"PATH": os.defpath}, sandbox=sandbox
    )
    assert done.stdout.split() == ["env/tool", "to-tool"]


@pytest.mark.parametrize("kind", ["bwrap", "landlock"])
@pytest.mark.parametrize("writable", [True, False])
async def test_one_is_writable_only_if_it_would_be_without_the_hiding(tmp_path, kind, writable):
    need("bwrap")
    (env := tmp_path / "repo/env").mkdir(parents=True)
    sandbox = Sandbox(kind=kind, writable=[tmp_path] if writable else [], hidden=[env.parent], visible=[env])
    await run(["touch", "new"], cwd=env, env={"PATH": os.defpath}, sandbox=sandbox)
    assert (env / "new").exists() == writable


def test_a_sandbox_that_shows_or_mounts_more_is_not_within_another(tmp_path):
    assert not Sandbox(visible=[tmp_path]).within(Sandbox())
    assert not Sandbox(allow_mounts=True).within(Sandbox())
