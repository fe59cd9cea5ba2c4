"""A project in which a person runs `treadle claude`, with the real CLI and a scripted model."""

import json
import os
from contextlib import asynccontextmanager

from support import records, until
from support.command import TREADLE, environment
from support.terminal import on_terminal
from treadle.backends import Claude
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub import messages
from treadle.backends.scripted.stub.server import serve

CLI = Claude().program({}, None)


class Project:
    def __init__(self, root):
        self.root, self.folder = root, root / "project"
        self.folder.mkdir()
        # The SDK's CLI is the `claude` on this person's PATH, whatever else the machine has.
        (root / "bin").mkdir()
        (root / "bin/claude").symlink_to(CLI)
        self.env = environment(
            root,
            PATH=f"{root / 'bin'}:{os.environ['PATH']}",
            TERM="xterm-256color",
            ANTHROPIC_API_KEY="dummy",
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1,
        )
        settled_in = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {str(self.folder): {"hasTrustDialogAccepted": True}},
        }
        (root / "home/.claude.json").write_text(json.dumps(settled_in))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text)

    def records(self, check=None):
        return records(self.folder / ".treadle", check)

    async def turns(self, count):
        await until(lambda: len(self.records("turn.complete")) >= count)

    @asynccontextmanager
    async def session(self, script, *arguments, watch=None):
        async with serve(Player(script, self.root), messages, watch=watch) as url:
            env = {**self.env, "ANTHROPIC_BASE_URL": url}
            async with on_terminal([*TREADLE, "claude", *arguments], cwd=self.folder, env=env) as terminal:
                yield terminal
