"""`treadle status` and picking the next task, with 10,000 finished tasks and with 1,000."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import anyio

from treadle import Engine
from treadle_plugins import Factory, TaskAdd
from treadle_plugins.factory.backlog import Backlog
from treadle_plugins.factory.cli.status import listing, standings
from treadle_plugins.factory.store.database import Database, needs, tasks
from treadle_plugins.factory.store.ledger import Ledger

PICKS = 200


def measure() -> list[tuple[str, float, float]]:
    """What was timed, and its median seconds with 10,000 finished tasks and with 1,000."""
    return anyio.run(_measure)


async def _measure():
    async with AsyncExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        api = (await stack.enter_async_context(Engine(run_dir=root))).api
        queues = []
        for count in (10_000, 1_000):
            repo = root / str(count)
            subprocess.run(["git", "init", "--quiet", repo], check=True)
            database = stack.enter_context(closing(Database(None, repo / ".treadle")))
            _fill(database, count)
            queues.append((repo, Ledger(api, database, Factory())))
        return [
            ("treadle status", *await _interleaved(_command, queues, 5)),
            ("treadle status, without starting Python", *await _interleaved(_status, queues, 15)),
            ("picking the next task", *await _interleaved(_pick, queues, PICKS)),
        ]


def _fill(database, count):
    """Merged tasks, each after the one before, and then queued ones after the last."""
    done = {
        "state": "merged",
        "attempts": 1,
        "commit": "c" * 40,
        "ref": "refs/treadle/tasks/x/1",
        "cost": 0.1,
    }
    with database.transaction() as db:
        db.execute(
            tasks.insert(), [{"id": f"d{n}", "text": f"Finished task {n}", **done} for n in range(count)]
        )
        db.execute(needs.insert(), [{"task": f"d{n}", "needed": f"d{n - 1}"} for n in range(1, count)])
    Backlog(database).add([TaskAdd(text="Work.", after=[f"d{count - 1}"])] * PICKS)


async def _interleaved(work, queues, rounds):
    seconds = [[] for _ in queues]
    for _ in range(rounds):
        for samples, queue in zip(seconds, queues, strict=True):
            start = time.perf_counter()
            await work(*queue)
            samples.append(time.perf_counter() - start)
    return map(statistics.median, seconds)


async def _command(repo, ledger):
    await anyio.run_process([sys.executable, "-m", "treadle", "status"], cwd=repo)


async def _status(repo, ledger):
    listing(standings(ledger.database))


async def _pick(repo, ledger):
    assert await ledger.claim()


if __name__ == "__main__":
    for what, many, few in measure():
        print(f"{what}: {many * 1000:.1f} ms with 10,000, {few * 1000:.1f} ms with 1,000: {many / few:.2f}")
