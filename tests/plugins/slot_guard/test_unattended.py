"""No program in a slot waits for a person. Each stand-in for one leaves a file if it is called."""

import os
import pty
import subprocess
import sys

import pytest

from support import indexes, need
from support.guarded import bash
from treadle_plugins import Gate, GateRun, SlotGuard

GIT = "git -c user.name=Test -c user.email=test@example.com"
THEIR_PROGRAMS = ("EDITOR", "VISUAL", "GIT_EDITOR", "PAGER", "GIT_PAGER", "GIT_ASKPASS", "SSH_ASKPASS")
ON_A_TERMINAL = """
import asyncio, sys
from treadle import Engine
from treadle_plugins import SlotGuard

async def main():
    open("/dev/tty").close()
    async with Engine([SlotGuard(sandbox=sys.argv[1])], run_dir="run") as engine:
        done = await engine.api.process.run(["sh", "-c", "true </dev/tty || read -r line"], slot="slots/a")
    sys.exit(done.exit_code != 1)

asyncio.run(main())
"""


@pytest.fixture
def desktop(yard):
    """The variables of a person whose programs open windows."""
    program = yard.home / "window"
    program.write_text(f"#!/bin/sh\ntouch {yard.slot}/asked\n")
    program.chmod(0o755)
    settings = f"[core]\naskPass = {program}\n[sequence]\neditor = {program}\n"
    (yard.home / ".gitconfig").write_text(settings)
    names = dict.fromkeys(THEIR_PROGRAMS, str(program))
    return {**names, "DISPLAY": ":9", "SSH_ASKPASS_REQUIRE": "force", "CI": None, "no_proxy": "127.0.0.1"}


@pytest.mark.parametrize("sandbox", ["bwrap", "none"])
async def test_no_editor_pager_or_password_window_opens(yard, desktop, sandbox):
    need("bwrap")
    need("ssh-keygen")
    with indexes.file_server("127.0.0.1") as server:
        server.login = indexes.basic_login("me", "dummy")
        commands = {
            f"git init -q && {GIT} commit --allow-empty": "empty commit message",
            f"{GIT} commit -q --allow-empty -m One && {GIT} rebase -i --root && git log --format=%s": "One",
            "$(git var GIT_PAGER) </dev/null && $PAGER </dev/null && $EDITOR && $VISUAL && echo ran": "ran",
            f"git ls-remote {server.url}/private": "terminal prompts disabled",
            "ssh-keygen -q -a 1 -t ed25519 -N dummy -f k && ssh-keygen -y -f k": "incorrect passphrase",
        }
        async with yard.engine(SlotGuard(sandbox=sandbox), env=desktop) as engine:
            seen = await yard.play(engine, *map(bash, commands))
    assert [said in text for said, text in zip(commands.values(), seen, strict=True)] == [True] * 5, seen
    assert not (yard.slot / "asked").exists()


@pytest.mark.parametrize("sandbox", ["bwrap", "none"])
def test_a_command_has_neither_the_engines_terminal_nor_its_input(yard, sandbox):
    need("bwrap")
    outer, inner = pty.openpty()
    argv = [need("setsid"), "--ctty", "--wait", sys.executable, "-c", ON_A_TERMINAL, sandbox]
    try:
        done = subprocess.run(argv, cwd=yard.root, stdin=inner, capture_output=True, text=True)
    finally:
        os.close(outer)
        os.close(inner)
    assert done.returncode == 0, done.stderr


async def test_a_gate_is_told_that_it_runs_unattended(yard):
    async with yard.engine(SlotGuard(), Gate(commands=["echo $CI"]), env={"CI": None}) as engine:
        assert (await engine.api.emit(GateRun(slot=yard.slot))).output == "true"


async def test_python_tools_get_no_keyring(yard):
    ask = f"{sys.executable} -c 'import keyring; print(type(keyring.get_keyring()).__module__)'"
    async with yard.engine(
        SlotGuard(), env={"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}
    ) as engine:
        assert await yard.play(engine, bash(ask)) == ["keyring.backends.null"]


async def test_pass_env_leaves_such_a_variable_as_it_is_outside(yard):
    guard = SlotGuard(pass_env=["CI", "EDITOR"])
    async with yard.engine(guard, env={"CI": None, "EDITOR": "mine"}) as engine:
        assert await yard.play(engine, bash('echo "${CI-unset} $EDITOR"')) == ["unset mine"]
