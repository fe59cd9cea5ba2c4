"""A repository with a factory, run in this process or by the command."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

import anyio

from support import factory_agent, records
from support.command import TREADLE, environment
from treadle import Engine
from treadle_plugins import Channel, Factory, Gate, OperatorCommands, SlotGuard, TaskAdd
from treadle_plugins.factory.operator import reports
from treadle_plugins.factory.store.database import Database
from treadle_plugins.factory.store.home import Home

GATE = "! grep -rs --exclude-dir='.?*' --exclude=treadle.toml BROKEN ."


class Shop:
    expects_hook_errors = False

    def __init__(self, root, files=None, *, clone=None):
        self.root, self.repo, self.slots = root, root / "repo", root / "slots"
        self.state, self.url = self.repo / ".treadle", None
        self.repo.mkdir(parents=True)
        self.env = environment(root, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        self.git(*(("clone", "-q", clone, ".") if clone else ("init", "-q", "-b", "main")))
        self.git("config", "user.name", "Shop Keeper")
        self.git("config", "user.email", "shop@example.invalid")
        if not clone:
            self.commit(files or {"base.txt": "base\n"}, "Start")

    def git(self, *args, cwd=None):
        done = subprocess.run(
            ["git", *args], cwd=cwd or self.repo, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    def write(self, files):
        for name, text in files.items():
            (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / name).write_text(text)

    def commit(self, files, message="By a person"):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", message, "--", *files)
        return self.git("rev-parse", "HEAD")

    def commit_on(self, branch, files):
        self.git("switch", "-q", branch)
        self.commit(files)
        self.git("switch", "-q", "main")

    def files(self, commit="main"):
        return set(self.git("ls-tree", "-r", "--name-only", commit).splitlines())

    def landed(self, cwd=None):
        """The id of each task on the target, oldest first."""
        trailers = "--format=%(trailers:key=Treadle-Task,valueonly)"
        return self.git("log", "--reverse", trailers, "main", cwd=cwd).split()

    def leftovers(self, *, while_running=False):
        """Slots, pins and locks. There are none after a run, and only spares while a loop is idle."""
        pins = self.git("for-each-ref", "refs/treadle/slots").splitlines()
        slots = [path for path in self.slots.glob("*/*") if path.name != "warm"]
        slots = [path for path in slots if not (while_running and path.name.startswith("spare-"))]
        return [*slots, *pins, *(self.repo / ".git").rglob("*.lock")]

    def processes(self):
        """Those that work in this shop, or name it."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = f"{(process / 'cwd').readlink()}/ {(process / 'cmdline').read_text(errors='replace')}"
                if f"{self.root}/" in words:
                    found.append(words)
        return found

    @property
    def person(self):
        """The operator's commands, each in a short session of its own, as the command line gives them."""
        return _Person(self)

    def add(self, after=(), *, fields=(), **texts):
        """`fields` are more of `TaskAdd`'s, for each of the tasks."""
        drafts = [
            TaskAdd(task_id=name, text=text, after=after, **dict(fields)) for name, text in texts.items()
        ]
        with ThreadPoolExecutor() as thread:  # The test itself may have an event loop, or none.
            thread.submit(anyio.run, self.person.add_all, drafts).result()

    @contextmanager
    def database(self):
        with closing(Database(self.url, Home.of(self.repo, self.state))) as database:
            yield database

    def tasks(self):
        with self.database() as database, database.reading() as db:
            return {task["id"]: task for task in reports.status(db, time.time(), reports.Filter()).tasks}

    def states(self):
        return {name: task["state"] for name, task in self.tasks().items()}

    def records(self, check=None):
        return records(self.state, check) if (self.state / "log.jsonl").exists() else []

    def prompts(self, task_id):
        return [r["text"] for r in self.records("turn.start") if r["labels"]["task"] == task_id]

    @asynccontextmanager
    async def factory(
        self, script=factory_agent.work, *plugins, gate=None, guard=None, env=(), clock=None, **options
    ):
        factory = Factory(slots_dir=self.slots, **options)
        gate = gate or Gate(commands=[GATE], max_blocks=0, concurrency=4)
        env = dict.fromkeys(os.environ) | self.env | dict(env)
        loaded = [*plugins, guard or SlotGuard(), gate, Channel(), factory]
        async with Engine(loaded, run_dir=self.state, cwd=self.repo, model=script, env=env, clock=clock):
            yield factory
        assert self.expects_hook_errors or not self.records("hook.error")

    async def drain(self, *args, **options):
        async with self.factory(*args, **options) as factory:
            await factory.run(until_idle=True)
        assert not self.leftovers()
        tasks = self.tasks()
        if options.get("remote") and any(task["state"] == "merged" for task in tasks.values()):
            gate = options.get("gate")
            self.fresh_clone(*(gate.commands if gate else [GATE]), remote=options["remote"])
        return tasks

    def fresh_clone(self, *gates, remote):
        """What `merged` promises to a stranger: a recursive clone succeeds, and passes the gate."""
        folder, address = Path(mkdtemp(dir=self.root)), self.git("ls-remote", "--get-url", remote)
        lfs = ("-c", "filter.lfs.process=git-lfs filter-process", "-c", "filter.lfs.required=true")
        self.git(*lfs, "clone", "-q", "--recursive", "--no-local", address, folder)
        for gate in gates:
            done = subprocess.run(gate, shell=True, cwd=folder, env=self.env, capture_output=True)
            assert done.returncode == 0, done.stdout + done.stderr
        return folder

    @asynccontextmanager
    async def running(self, *args, **options):
        async with self.factory(*args, **options) as factory, anyio.create_task_group() as group:
            group.start_soon(factory.run)
            yield factory
            group.cancel_scope.cancel()
        assert not self.leftovers()

    def configure(self, gate=GATE, backend="builtin", **options):
        self.url = options.get("database")
        table = "".join(f"{k} = {json.dumps(v)}\n" for k, v in {"slots_dir": "../slots", **options}.items())
        self.write(
            {
                ".git/info/exclude": "treadle.toml\n",
                "treadle.toml": f'backend = "{backend}"\nmodel = "script:{factory_agent.__file__}:work"\n'
                f"[plugins.gate]\ncommands = {json.dumps([gate])}\nconcurrency = 4\nmax_blocks = 0\n"
                f"[plugins.factory]\n{table}",
            }
        )

    def treadle(self, *args, cwd=None):
        options = {"env": self.env, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run([*TREADLE, *args], cwd=cwd or self.repo, **options)

    @contextmanager
    def worker(self, *args, **streams):
        """`treadle factory`, which is killed on the way out if it still runs."""
        with (self.root / "output").open("a") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **streams}
            with subprocess.Popen(
                [*TREADLE, "factory", *args], cwd=self.repo, env=self.env, **streams
            ) as child:
                try:
                    yield child
                finally:
                    child.kill()

    @property
    def output(self):
        return (self.root / "output").read_text()


class _Person:
    def __init__(self, shop):
        self._shop = shop

    def __getattr__(self, name):
        async def command(*args, **keywords):
            shop = self._shop
            shared = {"database": shop.url, "remote": "origin"} if shop.url else {}
            plugins = [*([SlotGuard()] if name == "take" else []), Factory(slots_dir=shop.slots, **shared)]
            env = dict.fromkeys(os.environ) | shop.env
            async with Engine(plugins, run_dir=shop.state, cwd=shop.repo, env=env, announce=False) as engine:
                return await getattr(OperatorCommands(engine.api, by="keeper"), name)(*args, **keywords)

        return command


def wait_for(flag):
    """A shell command that returns once the file exists."""
    return f"until [ -e {flag} ]; do sleep 0.05; done"
