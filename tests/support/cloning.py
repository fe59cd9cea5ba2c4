"""A shop's remote, LFS files and submodules, and what a stranger gets who clones it."""

import re
import shlex
import subprocess
from contextlib import asynccontextmanager

from support import need
from support.factory import GATE, Shop
from treadle import Engine
from treadle.testing import Call, Say
from treadle_plugins import Factory, SlotGuard
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.pool import Owner, Slots

LFS_ATTRIBUTES = "*.png filter=lfs diff=lfs merge=lfs -text\n"


def plain_git(shop):
    """Only the shop's own git config counts, and in it a folder may be a submodule's address."""
    shop.env["GIT_CONFIG_NOSYSTEM"] = "1"
    shop.git("config", "--global", "protocol.file.allow", "always")
    return shop


def use_lfs(shop, *flags):
    need("git-lfs")
    plain_git(shop).git("lfs", "install", *flags)
    shop.commit({".gitattributes": LFS_ATTRIBUTES, "old.png": "old picture\n"})
    return shop


def add_remote(shop):
    remote = shop.root / "remote.git"
    shop.git("init", "-q", "--bare", "-b", "main", remote)
    shop.git("remote", "add", "origin", remote)
    shop.git("push", "-q", "-u", "origin", "main")
    return remote


def add_submodule(shop, path="lib", name="library", url=None):
    """Gives the shop of the submodule's own repository."""
    library = plain_git(Shop(shop.root / name, {"code": "library\n", ".gitignore": "*.log\n"}))
    plain_git(shop).git("submodule", "add", "-q", "--name", name, url or library.repo, path)
    shop.git("commit", "-qm", "Add a submodule")
    return library


def fresh_clone(shop, gate=GATE):
    """A recursive clone of the remote, or with none of the checkout. It must succeed and pass the gate."""
    remote = shop.root / "remote.git"
    return shop.fresh_clone(gate, remote=remote if remote.exists() else shop.repo)


def listener(*moves, then=None):
    """A model that makes these moves, of which a text is a shell command, and the list of what it is told.

    `then` is the command with which it answers the first thing that it is told.
    """
    told = []

    def script(prompt):
        for move in moves:
            yield Call("Bash", command=move) if isinstance(move, str) else move
        while True:
            told.append((yield Say("Done.")))
            if then and len(told) == 1:
                yield Call("Bash", command=then)

    return script, told


def kept(shop, reason):
    """What the git commands in a task's reason show."""
    commands = re.findall(r"`git (-C .*?)`", reason)
    return "\n".join(shop.git(*shlex.split(command), "-m") for command in commands)


def notes(shop):
    """All that the operator was told."""
    return "\n".join(record["text"] for record in shop.records("note"))


@asynccontextmanager
async def slots_of(shop, **options):
    """The shop's slots and its repository, in the sandbox and without the loop."""

    async def on_saved(owner, commit):
        pass

    async with Engine([SlotGuard()], run_dir=shop.state, cwd=shop.repo, env=shop.env) as engine:
        factory = Factory(**options)
        repo = await Repository.open(engine.api, factory)
        yield Slots(engine.api, factory, repo, shop.slots / "pool", on_saved), repo


async def slot_after(shop, slots, command):
    """A slot of the task `task`, in which the command has run."""
    tip = shop.git("rev-parse", "main")
    slot = await slots.open("task-job", tip)
    ref = "refs/treadle/tasks/task/job"
    slots.assign(slot, Owner(task_id="task", job="job", ref=ref, base=tip, start=tip, copied=[]))
    subprocess.run(command, shell=True, cwd=slot.path, env=shop.env, check=True)
    return slot
