"""The CPU time of a real `treadle factory` whose 10,000 tasks all wait for one that a person has taken."""

import json
import os
import sys
from pathlib import Path
from time import perf_counter

import anyio
from pairs import Row

TASKS = 10_000
SETTLE, WINDOW = 5, 30
CONFIG = """
[plugins.gate]
commands = ["true"]
[plugins.factory]
slots_dir = "../slots"
"""


async def idle(folder):
    repo, treadle = folder / "repo", (sys.executable, "-m", "treadle")
    repo.mkdir()
    (repo / "treadle.toml").write_text(CONFIG)
    lines = [
        {"id": "first", "text": "First"},
        *({"text": f"Task {n}", "after": "first"} for n in range(TASKS)),
    ]
    (folder / "tasks.jsonl").write_text("\n".join(map(json.dumps, lines)))
    options = {"cwd": repo, "env": {"PATH": os.environ["PATH"], "HOME": str(folder)}}
    for argv in (
        ("git", "init", "--quiet"),
        (
            "git",
            "-c",
            "user.name=Bench",
            "-c",
            "user.email=bench@localhost",
            "commit",
            "--allow-empty",
            "-m",
            "Start",
        ),
        (*treadle, "task", "import", "../tasks.jsonl"),
        (*treadle, "task", "take", "first"),
    ):
        await anyio.run_process(argv, **options)

    async with await anyio.open_process((*treadle, "factory"), **options) as loop:
        await loop.stdout.receive()  # Its first line says that the target has passed its gate.
        await anyio.sleep(SETTLE)
        started, before = perf_counter(), _cpu_seconds(loop.pid)
        await anyio.sleep(WINDOW)
        used, passed = _cpu_seconds(loop.pid) - before, perf_counter() - started
        assert loop.returncode is None, "the loop has stopped"
        loop.terminate()
    yield Row(
        "CPU of an idle loop, 10,000 tasks waiting", "the time that passed", used, passed, used / passed, 0.02
    )


def _cpu_seconds(pid):
    """Of all its threads, and of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
