"""A stranger's package adds a backend by entry point, from public names alone."""

import pytest

from support import records
from support.engines import engine_in
from treadle import Config, SetupError

PACKAGE = """
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass

from treadle.backends import Abilities, Bridge, RestartableCli, over_socket, start_cli

CLI = "import sys; [print(line, end='', flush=True) for line in sys.stdin]"


@dataclass
class Parrot:
    greeting: str = "Hello"
    name = "parrot"
    abilities = Abilities()

    def check(self, model, env, sandbox):
        return []

    def conversation(self, host):
        return Chat(self, host)


class Chat:
    def __init__(self, backend, host):
        self.backend, self.host, self.cli = backend, host, RestartableCli(self.run)
        self.connect = self.cli.connect

    @asynccontextmanager
    async def run(self):
        async with over_socket(Bridge(self.host, engine=True)):
            async with start_cli(self.host, "parrot", [sys.executable, "-c", CLI], env={}) as pipes:
                yield pipes

    async def reply(self, text):
        pipes = await self.cli.running()
        await pipes.send({"text": f"{self.backend.greeting}, {text}"})
        return (await pipes.receive())["text"]
"""
ENTRY_POINTS = """[treadle.backends]
parrot = treadle_parrot:Parrot
misnamed = treadle_parrot:Parrot
broken = treadle_no_such_module:Parrot
no-class = treadle_parrot:CLI
no-backend = argparse:Namespace
"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (metadata := tmp_path / "site/treadle_parrot-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: treadle-parrot\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    (tmp_path / "site/treadle_parrot.py").write_text(PACKAGE)
    monkeypatch.syspath_prepend(tmp_path / "site")


async def answer(engine, **options):
    return (await engine.api.agent.wait((await engine.api.agent.spawn("Polly", **options)).id)).answer


async def test_a_spawn_names_an_installed_backend_although_others_are_broken(tmp_path):
    async with engine_in(tmp_path) as engine:
        assert await answer(engine, backend="parrot") == "Hello, Polly"
    assert records(tmp_path, "bridge.open")


async def test_its_table_gives_its_options(tmp_path):
    (tmp_path / "treadle.toml").write_text('backend = "parrot"\n[backends.parrot]\ngreeting = "Ahoy"\n')
    async with Config.read(tmp_path).engine() as engine:
        assert await answer(engine) == "Ahoy, Polly"


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("parot", "Did you mean 'parrot'"),
        ("broken", "treadle_no_such_module:Parrot cannot be loaded"),
        ("misnamed", "its `name` is 'parrot'"),
        ("no-class", "must name a class"),
        ("no-backend", "lacks name, abilities, check, conversation"),
    ],
)
async def test_one_that_cannot_be_used_stops_the_start(tmp_path, name, complaint):
    with pytest.raises(SetupError, match=complaint):
        async with engine_in(tmp_path, backend=name):
            pass
