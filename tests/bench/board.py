"""The board: its first page as the queue grows, how soon a change shows, and what it costs a loop."""

import itertools
import json
import os
import random
import re
import shutil
import sys
import time
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

import anyio
from idle_loop import _cpu_seconds
from pairs import Row, paired
from playwright.async_api import async_playwright

from treadle_plugins import TaskAdd, operator_session
from treadle_plugins.factory.store.database import Database
from treadle_plugins.factory.store.home import Home
from treadle_plugins.factory.store.schema import needs, tasks

TREADLE = (sys.executable, "-m", "treadle")
STATES = ["merged"] * 5 + ["queued"] * 3 + ["review", "parked"]
CHANGES, BATCH, ROUNDS = 20, 12, 8
SETTLE = 3
"""Seconds in which a new board reads the log so far."""
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
CONFIG = """
model = "script:../model.py:work"
[plugins.gate]
commands = ["true"]
[plugins.factory]
slots_dir = "../slots"
"""
MODEL = """
from treadle.testing import Call, Say

def work(prompt):
    for step in range(5):
        yield Call("Bash", command=f"echo {step} >> {prompt.split()[0]}")
    yield Say("Done.")
"""


async def board(folder):
    (folder / "model.py").write_text(MODEL)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    large, small = [await _repository(folder / str(count), count, env) for count in (10_000, 100)]
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS, env=env
        )
        async with _opened(browser, large, env) as (page, _):
            async with _opened(browser, small, env) as (other, _):
                for work, measure in (("from the server", _fetch), ("drawn, after a reload", _reload)):
                    ours, theirs = partial(measure, page), partial(measure, other)
                    work = f"The board's first page {work}, 10,000 tasks"
                    yield await paired(work, "100 tasks", ours, theirs, rounds=31, target=2)
            slowest = await _slowest_change(page, large)
            yield Row(f"The slowest of {CHANGES} changes to show", "the promise", slowest, 2, slowest / 2, 1)
        async for row in _cost_to_a_loop(browser, large, env):
            yield row
        await browser.close()


async def _repository(repo, count, env):
    """Each queued task comes after a parked one, so a loop leaves them all alone."""
    repo.mkdir()
    (repo / "treadle.toml").write_text(CONFIG)
    commit = "git -c user.name=Bench -c user.email=bench@localhost commit --allow-empty -m Start"
    await anyio.run_process(f"git init --quiet && {commit}", cwd=repo, env=env)
    rows = [
        {"id": f"t{n}", "text": f"Task {n}", "state": STATES[n % 10], "since": time.time() - n, "cost": 0.1}
        for n in range(count)
    ]
    with closing(Database(None, Home.of(repo, repo / ".treadle"))) as database, database.writing() as db:
        db.execute(tasks.insert(), rows)
        db.execute(
            needs.insert(), [{"task": r["id"], "needed": "t9"} for r in rows if r["state"] == "queued"]
        )
    step = {"at": "2026-01-01T00:00:00.000Z", "plugin": "engine", "check": "turn.step", "text": "Words " * 30}
    (repo / ".treadle").mkdir(exist_ok=True)
    lines = (json.dumps({**step, "labels": {"task": row["id"]}}) + "\n" for row in rows * 10)
    Path(repo, ".treadle/log.jsonl").write_text("".join(lines))
    return repo


@asynccontextmanager
async def _opened(browser, repo, env):
    async with await anyio.open_process((*TREADLE, "ui", "--no-open"), cwd=repo, env=env) as server:
        try:
            page = await browser.new_page()
            page.set_default_timeout(120_000)
            await page.goto(re.search(r"http://\S+", (await server.stdout.receive()).decode())[0])
            await page.wait_for_selector(".row")
            await page.evaluate("navigator.serviceWorker.ready.then(() => {})")
            yield page, server
            await page.close()
        finally:
            server.terminate()


async def _fetch(page):
    return await page.evaluate("""async () => {
        const server = await import("./server.js"), start = performance.now();
        await server.load("");
        return (performance.now() - start) / 1000;
    }""")


async def _reload(page):
    await page.reload()
    await page.wait_for_selector(".row")
    return await page.evaluate("performance.now() / 1000")


async def _slowest_change(page, repo):
    seconds, pauses = [], random.Random(0)
    async with operator_session(repo) as commands:
        for n in range(CHANGES):
            await anyio.sleep(pauses.random())
            start = time.perf_counter()
            await commands.cancel(f"t{10 * n + 8}")
            await page.wait_for_selector(f"#finished-t{10 * n + 8}", state="attached")
            seconds.append(time.perf_counter() - start)
    return max(seconds)


async def _cost_to_a_loop(browser, repo, env):
    """One loop takes batches of tasks from queued to merged, with a board and its page and with neither."""
    names, used = (f"job{n}" for n in itertools.count()), []

    async def batch():
        ids, output = [next(names) for _ in range(BATCH)], b""
        await commands.add_all([TaskAdd(task_id=name, text=name) for name in ids])
        # A loop that has been idle while the board started looks for tasks less often, which is not its cost.
        while ids[0].encode() not in output:
            output += await loop.stdout.receive()
        start = time.perf_counter()
        while not all(f"{name} merged".encode() in output for name in ids):
            output += await loop.stdout.receive()
        return time.perf_counter() - start

    async def watched():
        async with _opened(browser, repo, env) as (_, server):
            await anyio.sleep(SETTLE)
            before, seconds = _cpu_seconds(server.pid), await batch()
            used.append((_cpu_seconds(server.pid) - before, seconds))
        return seconds

    async with (
        await anyio.open_process((*TREADLE, "factory"), cwd=repo, env=env) as loop,
        operator_session(repo) as commands,
    ):
        try:
            work = f"A loop lands {BATCH} tasks, with a page open"
            yield await paired(work, "no board", watched, batch, rounds=ROUNDS, target=1.05)
        finally:
            loop.terminate()
    cpu, passed = map(sum, zip(*used, strict=True))
    yield Row("CPU of the board's server meanwhile", "the time that passed", cpu, passed, cpu / passed, 0.05)
