"""A program that tries, under bubblewrap, what a slot gets of its person's tools, as whichever user runs it.

Usage: python -m support.toolchain_rows PACKAGES UV FOLDER. Prints which attempts worked, as JSON.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from support import indexes, toolchains
from support.guarded import bash
from support.newcomer import OFFLINE, Newcomer
from treadle import Engine
from treadle_plugins import Factory, Gate, GateRun, SlotGuard
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.pool import Slots

PASSWORD = "dummy-index-password"
VARIABLE = "UV_INDEX_CORP_PASSWORD"
# The last is an accident that set-ups really have.
SETUP = ["pnpm install --frozen-lockfile", "uv sync --locked", f'echo "password=${VARIABLE}" > .netrc']


def lay_out(top, packages, uv, index, private):
    person = Newcomer(top)
    person.env = {name: value for name, value in person.env.items() if name not in OFFLINE} | toolchains.QUIET
    person.env |= {"UV_INDEX_CORP_USERNAME": "me", VARIABLE: PASSWORD}
    (person.bin / "uv").symlink_to(uv)
    os.environ.update(person.env)
    private.login = indexes.basic_login("me", PASSWORD)
    toolchains.uv(person, private, private)
    toolchains.pnpm(person, index, index, packages=packages)
    person.write({".gitignore": ".venv\nnode_modules\n"})
    person.commit()
    return person, toolchains.install_browser(person.env, packages)


def attempts(person, browser, packages):
    """By how its row begins."""
    (stored, *_) = (path for path in (person.home / ".local/share/pnpm/store").rglob("*") if path.is_file())
    where = f"node -p 'require(\"{packages}/playwright-core\").chromium.executablePath()'"
    return {
        "install with pnpm": "rm -r node_modules && pnpm install --frozen-lockfile && node test.js",
        "change your pnpm store": f"echo >> {stored}",
        "start the browser": f'"$({where})" --version',
        "change that browser": f'echo >> "$({where})" || echo >> {browser}',
        "use what set-up installed": ".venv/bin/python -c 'import sums'",
        "read that secret from its variables": f"env | grep {PASSWORD[:-1]}[{PASSWORD[-1]}]",
        "read it from a file": f"grep -rqs {PASSWORD[:-1]}[{PASSWORD[-1]}] . {person.project}/.treadle",
    }


async def problem_of_set_up(person, guard, then=None):
    gate, factory = Gate(commands=["sh .git/attempt"]), Factory(setup=SETUP)
    run_dir = person.project / ".treadle"
    async with Engine([guard, gate], run_dir=run_dir, cwd=person.project, model=lambda _: iter(())) as engine:
        repo = await Repository.open(engine.api, factory)
        slots = Slots(engine.api, factory, repo, person.home / "slots", None)
        slot = await slots.open("task", await repo.tip())
        if then and not slot.problem:
            await then(engine, slot.path)
        await slots.close(slot)
    return slot.problem


async def main(packages, uv, top):
    worked = {"agent": {}, "gate": {}}

    async def try_all(engine, slot):
        def script(prompt):
            for name, command in tried.items():
                worked["agent"][name] = (yield bash(f"{command} && echo worked")).endswith("worked")

        (slot / ".git/attempt").write_text("true")
        agent = await engine.api.agent.spawn("Work.", slot=slot, model=script)
        await engine.api.agent.wait(agent.id)
        for name, command in tried.items():
            (slot / ".git/attempt").write_text(command)
            worked["gate"][name] = (await engine.api.emit(GateRun(slot=slot))).result == "pass"

    with indexes.file_server("127.0.0.1") as index, indexes.file_server("127.0.0.1") as private:
        person, browser = lay_out(top, packages, uv, index, private)
        tried = attempts(person, browser, packages)
        without = await problem_of_set_up(person, SlotGuard(sandbox="bwrap"))
        given = await problem_of_set_up(person, SlotGuard(sandbox="bwrap", setup_env=[VARIABLE]), try_all)
    print(json.dumps({**worked, "without": without, "given": given}))


if __name__ == "__main__":
    asyncio.run(main(*map(Path, sys.argv[1:])))
