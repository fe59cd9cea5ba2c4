"""A checkout whose factory works with a forge, and a colleague's clone of the same project."""

import os
from contextlib import asynccontextmanager, contextmanager

from support import factory_agent, until
from support.factory import Shop
from support.forges.relay import Relay, serving
from treadle import Engine
from treadle.testing import Call, Say
from treadle_plugins import Factory, Forge, OperatorCommands

MOST_PASSES = 30


def work(prompt):
    """The last line that starts with `$ ` is the shell command. With none, the first line is."""
    commands = [line[2:] for line in prompt.splitlines() if line.startswith("$ ")]
    if commands:
        yield Call("Bash", command=commands[-1])
        yield Say("Mended.")
    else:
        yield from factory_agent.work(prompt)


class Team:
    def __init__(self, root, hub, relay, url, files, rules):
        self.hub, self.relay, self.url = hub, relay, url
        self.shop = shop = Shop(root / "factory", files)
        shop.git("push", "-q", hub.direct_address, "main")
        shop.env[f"{hub.kind.upper()}_TOKEN"] = hub.token
        hub.protect(**rules)
        self._root, self._colleague = root, None
        self.point_at_the_project()

    def point_at_the_project(self):
        self.shop.git("config", "remote.origin.url", f"{self.url}/{self.hub.name}.git")
        self.options = {"kind": self.hub.kind, "url": self.url, "repo": self.hub.name}

    @property
    def colleague(self):
        if self._colleague is None:
            self._colleague = Shop(self._root / "colleague", clone=self.hub.direct_address)
        return self._colleague

    def push(self, branch, files):
        """A colleague's commit on a branch of the forge."""
        self.colleague.git("fetch", "-q", "origin", branch)
        self.colleague.git("checkout", "-q", "--detach", "FETCH_HEAD")
        commit = self.colleague.commit(files)
        self.colleague.git("push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        return commit

    def read(self, branch, *args):
        """Git's output, with the forge's branch as FETCH_HEAD."""
        self.colleague.git("fetch", "-q", "origin", branch)
        return self.colleague.git(*args)

    def files(self, branch="main"):
        return {*self.read(branch, "ls-tree", "--name-only", "FETCH_HEAD").split()}

    async def until_seen(self, task_id):
        """Gitea takes in a push in the background."""
        head = self.read(f"treadle/{task_id}", "rev-parse", "FETCH_HEAD")
        await until(lambda: self.pull(task_id)["head"] == head)

    def second_checkout(self):
        """For another worker, after `configure` with a database."""
        other = Shop(self._root / "other", clone=self.hub.direct_address)
        other.git("remote", "set-url", "origin", self.shop.git("remote", "get-url", "origin"))
        other.write({"treadle.toml": (self.shop.repo / "treadle.toml").read_text()})
        other.env[f"{self.hub.kind.upper()}_TOKEN"] = self.hub.token
        return other

    def file(self, title, body="", *, by="writer"):
        """A labelled issue."""
        number = self.hub.open_issue(title, body, by=by)
        self.hub.label(number)
        return number

    async def run(self, *plugins, script=work, factory=(), **options):
        """One pass, as from cron. Gives the tasks."""
        forge = Forge(**self.options, **options)
        async with self.shop.factory(script, forge, *plugins, remote="origin", **dict(factory)) as loop:
            await loop.run(until_idle=True)
        return self.shop.tasks()

    async def run_until(self, task_id, state, *plugins, **options):
        """Gitea takes in a push in the background, and turns down a merge until it has."""
        for _ in range(MOST_PASSES):
            if (tasks := await self.run(*plugins, **options))[task_id]["state"] == state:
                return tasks
        raise AssertionError(tasks)

    def pull(self, task_id):
        (found,) = [pull for pull in self.hub.pulls() if pull["branch"] == f"treadle/{task_id}"]
        return found

    @asynccontextmanager
    async def commands(self):
        env = dict.fromkeys(os.environ) | self.shop.env
        plugins = [Forge(**self.options), Factory(remote="origin", slots_dir=self.shop.slots)]
        async with Engine(plugins, run_dir=self.shop.state, cwd=self.shop.repo, env=env) as engine:
            yield OperatorCommands(engine.api)

    def configure(self, database=None, **options):
        """For the command line."""
        self.shop.configure(remote="origin", **({"database": database} if database else {}))
        table = "".join(f'{name} = "{value}"\n' for name, value in {**self.options, **options}.items())
        with (self.shop.repo / "treadle.toml").open("a") as file:
            file.write(f"[plugins.forge]\n{table}")


@contextmanager
def team_on(hub, root, files=None, **rules):
    """`rules` are those of the protected branch `main`."""
    relay = Relay(hub.answer)
    with serving(relay) as url:
        yield Team(root, hub, relay, url, files, rules)
    assert not hub.faults, hub.faults[0]


async def published(start, command="touch a.txt", files=None):
    team = start(files)
    team.shop.add(t=command)
    await team.run()
    return team


async def a_round(team, command):
    await team.until_seen("t")
    team.hub.review(team.pull("t")["number"], "changes", f"$ {command}")
    await team.run()
    await team.until_seen("t")
