"""What several test modules share."""

import os
import shutil
import time
from pathlib import Path

import anyio
import orjson
import pytest


def need(program):
    """The path of `program`. Without it a test skips, except in CI, where it fails."""
    found = shutil.which(program)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return found


def records(run_dir, check=None):
    *lines, _ = (Path(run_dir) / "log.jsonl").read_bytes().split(b"\n")  # a writer may be in mid-line
    return [record for record in map(orjson.loads, lines) if check in (None, record["check"])]


async def until(condition, timeout=60):
    """Wait for `condition()` to hold. The timeout only ends a test that is failing."""
    with anyio.fail_after(timeout):
        while True:
            start = time.thread_time()
            if value := condition():
                return value
            # A condition may be dear, and must leave most of the thread to the work that it waits for.
            await anyio.sleep(max(0.02, 4 * (time.thread_time() - start)))
