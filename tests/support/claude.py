"""The real Claude Code CLI, and ways to watch it."""

import os
import shlex
from contextlib import asynccontextmanager
from types import SimpleNamespace

from treadle import Engine
from treadle.backends import Claude
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub import messages
from treadle.backends.scripted.stub.server import serve


def wrapped(folder, body):
    """A `cli` that runs this shell text, in which `$CLI` is the real one."""
    path = folder / "wrapped-claude"
    path.write_text(f"#!/bin/sh\nCLI={shlex.quote(Claude().program({}, None))}\n{body}\n")
    path.chmod(0o755)
    return str(path)


async def play(folder, script, *plugins, prompt="Work.", backend=None, env=None, **spawn):
    """One turn, in `folder/work`."""
    (folder / "work").mkdir(exist_ok=True)
    options = {"run_dir": folder / "run", "cwd": folder / "work", "env": env or {}}
    async with Engine(plugins, backend=backend or Claude(), model=script, **options) as engine:
        agent = await engine.api.agent.spawn(prompt, **spawn)
        return await engine.api.agent.wait(agent.id)


@asynccontextmanager
async def as_if_live(folder, script, monkeypatch, **changes):
    """Makes this process's environment that of a person whose API is `script`. Yields the requests to it.

    `changes` replace functions of the dialect.
    """
    dialect = SimpleNamespace(**{**vars(messages), **changes})
    requests = []

    async def watch(request, move, usage):
        requests.append(request)

    (folder / "home").mkdir()
    async with serve(Player(script, folder), dialect, watch=watch) as url:
        for name in set(os.environ) - {"PATH", "PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(folder / "home"))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        # Whatever else a signed-in CLI would send stops at the stub, too.
        monkeypatch.setenv("HTTPS_PROXY", url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield requests
