"""Two workers, each in a clone of its own, on a real PostgreSQL and a bare remote."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import need, until
from support.factory import Shop, wait_for


class Server:
    def __init__(self, folder):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        self._program, self._folder = str(debian[-1]) if debian else need("pg_ctl"), folder
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"postgresql://treadle@127.0.0.1:{self._port}/postgres"
        self.control("init", options="-U treadle -A trust -E UTF8 --no-locale --no-sync")

    def control(self, *args, options=None):
        options = options or f"-p {self._port} -h 127.0.0.1 -k '' -F"
        argv = [self._program, *args, "-s", "-D", "data", "-l", "log", "-o", options]
        subprocess.run(argv, cwd=self._folder, user=self._user, env={"PATH": os.defpath}, check=True)


@pytest.fixture
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder)
        server.control("start")
        try:
            yield server
        finally:
            server.control("stop", "-m", "immediate")


@pytest.fixture
def shops(shop, postgres):
    shop.git("clone", "-q", "--bare", ".", shop.root / "remote.git")
    shops = [Shop(shop.root / name, clone=shop.root / "remote.git") for name in "ab"]
    for one in shops:
        one.configure("! grep -s BROKEN task", database=postgres.url, remote="origin", takeover=3)
    return shops


async def test_a_live_worker_finishes_the_queue_of_one_killed_for_good(shop, shops, postgres):
    (a, b), go = shops, shop.root / "go"
    names = [f"t{n}" for n in range(6)]
    a.add(**{name: f"{wait_for(go)}; touch {name}" for name in names})

    with a.worker() as doomed, b.worker("--until-idle") as survivor:
        await until(lambda: all(len(one.records("tool.call")) >= 2 for one in shops))
        doomed.kill()
        postgres.control("restart", "-m", "fast")
        go.touch()
        assert survivor.wait(150) == 0, b.output

    assert sorted(b.landed(shop.root / "remote.git")) == names
    assert {(task["state"], task["attempts"]) for task in b.tasks().values()} == {("merged", 1)}
    assert {r["worker"] for r in b.records("takeover")} == {a.records("task-start")[0]["worker"]}
    assert not b.leftovers()


async def test_a_frozen_worker_that_wakes_beside_its_replacement_lands_nothing_twice(shop, shops):
    (a, b), go = shops, shop.root / "go"
    # The gate fails it once, so it is saved, and shared through the remote, before the worker freezes.
    a.add(
        task=f"if [ -e task ]; then echo second > task; {wait_for(go)}; else echo BROKEN | tee task saved; fi"
    )

    with a.worker() as frozen:
        await until(lambda: len(a.records("tool.call")) == 2)
        frozen.send_signal(signal.SIGSTOP)
        with b.worker("--until-idle") as replacement:
            await until(lambda: b.records("tool.call"))
            go.touch()
            frozen.send_signal(signal.SIGCONT)
            assert replacement.wait(150) == 0, b.output
        await until(lambda: not a.leftovers())
        frozen.terminate()
        assert frozen.wait(60) == 0, a.output

    remote = shop.root / "remote.git"
    assert b.landed(remote) == ["task"]
    assert b.git("show", "main:task", "main:saved", cwd=remote) == "second\nBROKEN"
