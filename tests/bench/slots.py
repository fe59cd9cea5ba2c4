"""What a slot costs, on a repository of 5,000 files and 500 tags. Run it by itself."""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import anyio

from treadle import Engine
from treadle_plugins import Factory, SlotGuard
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.pool import Owner, Slots

ROUNDS = 5
START = """
git init -q -b main; git config user.name Bench; git config user.email bench@localhost
for d in $(seq 100); do mkdir $d; for f in $(seq 50); do echo $d $f > $d/$f; done; done
git add .; git commit -qm Start; seq 500 | sed 's|.*|create refs/tags/v& HEAD|' | git update-ref --stdin
"""
EXTRAS = {
    "plain": "",
    "lfs": "git lfs install --local; git lfs track '*.png'; "
    "for n in $(seq 20); do head -c 1000000 /dev/urandom > $n.png; done; git add .; git commit -qm More",
    "submodule": "git clone -q . ../library; git -C ../library rm -rq '??/*'; "
    "git -C ../library -c user.name=Bench -c user.email=bench@localhost commit -qm Less; "
    "git -c protocol.file.allow=always submodule add -q ../library lib; git commit -qm More",
}


async def measure(root, extra):
    """The seconds of each step, in its fastest round."""
    checkout, seconds = root / "repo", defaultdict(list)
    checkout.mkdir()
    await anyio.run_process(["sh", "-ec", START + extra], cwd=checkout, stdout=subprocess.DEVNULL)

    @contextmanager
    def timed(step):
        began = time.perf_counter()
        yield
        seconds[step].append(time.perf_counter() - began)

    async def on_saved(owner, commit):
        pass

    async with Engine([SlotGuard()], run_dir=root / "state", cwd=checkout) as engine:
        repo = await Repository.open(engine.api, Factory())
        slots, tip = Slots(engine.api, Factory(), repo, root / "slots", on_saved), await repo.tip()
        for job in map(str, range(ROUNDS)):
            with timed("open"):
                slot = await slots.open(job, tip)
            ref = f"refs/treadle/tasks/bench/{job}"
            slots.assign(slot, Owner(task_id="bench", job=job, ref=ref, base=tip, start=tip, copied=[]))
            (slot.path / "new.png").write_text(job)
            with timed("save"):
                await slots.save(slot)
            with timed("commit"):
                await slots.commit(slot)
            with timed("close"):
                await slots.close(slot)
    return {step: min(samples) for step, samples in seconds.items()}


if __name__ == "__main__":
    for name in sys.argv[1:] or EXTRAS:
        with tempfile.TemporaryDirectory() as folder:
            steps = anyio.run(measure, Path(folder).resolve(), EXTRAS[name])
        print(f"{name}:", ", ".join(f"{step} {value:.2f} s" for step, value in steps.items()))
