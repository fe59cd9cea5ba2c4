"""A program that changes a throwaway home while a command runs, as whichever user runs it.

Usage: python -m support.changing_rows FOLDER. Prints which attempts worked in each sandbox, as JSON.
"""

import asyncio
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from support import until
from support.guarded import Yard, bash
from treadle import on
from treadle_plugins import SlotGuard

COLUMNS = {
    "bwrap": {"sandbox": "bwrap"},
    "allow_mounts": {"sandbox": "bwrap", "allow_mounts": True},
    "landlock": {"sandbox": "landlock"},
}


class Protects:
    @on("agent.spawn")
    async def protect(self, api, e, next):
        sandbox = replace(e.sandbox, protected=(*e.sandbox.protected, e.slot / "ci/rules"))
        return await next(replace(e, sandbox=sandbox))


def attempts(shared_memory):
    """By how its row in docs/enforcement.md begins. The globs keep the guard from seeing a secret's name."""
    return {
        "read `~/.docker/config.json`": "grep dummy ~/.dock*/config.json",
        "read `~/.aws/credentials`": "grep dummy ~/.aw*/credentials",
        "read a secret that was first made in a folder that it may write": "grep dummy .en?",
        "read a file beside a secret, which was there": "grep dummy ~/.dock*/old",
        "read a file beside a secret, which was made since": "grep dummy ~/.dock*/new",
        "read a new file in any other folder": "grep dummy ~/notes/new",
        "make a protected path": "mkdir -p ci && echo x > ci/rules",
        "change a file of yours in": f"test -e {shared_memory} && echo >> {shared_memory}",
    }


def put(*paths):
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("dummy\n")


async def column(yard, options, shared_memory):
    home, tried = yard.home, attempts(shared_memory)
    put(home / ".docker/config.json", home / ".docker/old", home / "notes/old")
    lines = ["touch began", "until [ -e changed ]; do sleep 0.02; done"]
    lines += [f"({attempt}) >/dev/null 2>&1; echo $?" for attempt in tried.values()]
    async with yard.engine(SlotGuard(secrets=[yard.slot / ".env"], **options), Protects()) as engine:
        playing = asyncio.create_task(yard.play(engine, bash("\n".join(lines))))
        await until(lambda: (yard.slot / "began").exists() or playing.done())
        put(home / ".docker/draft", home / ".docker/new", home / ".aws/credentials", home / "notes/new")
        (home / ".docker/draft").replace(home / ".docker/config.json")
        put(yard.slot / ".env", yard.slot / "changed")
        (codes,) = await playing
    return {name: code == "0" for name, code in zip(tried, codes.split(), strict=True)}


async def main(top):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        print(json.dumps([await column(Yard(top / name), COLUMNS[name], file.name) for name in COLUMNS]))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
