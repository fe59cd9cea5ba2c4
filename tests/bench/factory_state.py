"""`treadle status` and picking the next task, with 10,000 finished tasks and with 1,000."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import anyio

from treadle_plugins import Factory, TaskAdd
from treadle_plugins.factory.cli.commands import MOST_FINISHED
from treadle_plugins.factory.cli.listing import listing
from treadle_plugins.factory.operator import reports
from treadle_plugins.factory.store import filing, picking
from treadle_plugins.factory.store.database import Database
from treadle_plugins.factory.store.home import Home
from treadle_plugins.factory.store.schema import needs, tasks
from treadle_plugins.factory.store.tasks import TaskStore

PICKS = 200


def measure() -> list[tuple[str, float, float]]:
    """What was timed, and its median seconds with 10,000 finished tasks and with 1,000."""
    return anyio.run(_measure)


async def _measure():
    async with AsyncExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        queues = []
        for count in (10_000, 1_000):
            repo = root / str(count)
            subprocess.run(["git", "init", "--quiet", repo], check=True)
            database = stack.enter_context(closing(Database(None, Home.of(repo, repo / ".treadle"))))
            store = TaskStore(database, Factory(), time.time, lambda changes: None)
            await _fill(store, count)
            queues.append((repo, store))
        return [
            ("treadle status", *await _interleaved(_command, queues, 5)),
            ("treadle status, without starting Python", *await _interleaved(_status, queues, 15)),
            ("picking the next task", *await _interleaved(_pick, queues, PICKS)),
        ]


async def _fill(store, count):
    """Merged tasks, each after the one before, and then queued ones after the last."""
    done = {
        "state": "merged",
        "attempts": 1,
        "commit": "c" * 40,
        "ref": "refs/treadle/tasks/x/1",
        "cost": 0.1,
    }
    with store.database.writing() as db:
        db.execute(
            tasks.insert(), [{"id": f"d{n}", "text": f"Finished task {n}", **done} for n in range(count)]
        )
        db.execute(needs.insert(), [{"task": f"d{n}", "needed": f"d{n - 1}"} for n in range(1, count)])
    await store.transact(filing.add, [TaskAdd(text="Work.", after=[f"d{count - 1}"])] * PICKS, "")


async def _interleaved(work, queues, rounds):
    seconds = [[] for _ in queues]
    for _ in range(rounds):
        for samples, queue in zip(seconds, queues, strict=True):
            start = time.perf_counter()
            await work(*queue)
            samples.append(time.perf_counter() - start)
    return map(statistics.median, seconds)


async def _command(repo, store):
    await anyio.run_process([sys.executable, "-m", "treadle", "status"], cwd=repo)


async def _status(repo, store):
    with store.database.reading() as db:
        listing(reports.status(db, time.time(), reports.Filter(), MOST_FINISHED))


async def _pick(repo, store):
    assert await store.transact(picking.claim_attempt, "worker", "builtin")


if __name__ == "__main__":
    for what, many, few in measure():
        print(f"{what}: {many * 1000:.1f} ms with 10,000, {few * 1000:.1f} ms with 1,000: {many / few:.2f}")
