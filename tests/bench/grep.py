"""An agent's Grep on 50,000 files, under the guard, against ripgrep run bare."""

import os
import subprocess
from pathlib import Path
from time import perf_counter

import anyio
from pairs import paired

from treadle import Engine, on
from treadle.testing import Call, Say
from treadle_plugins import SlotGuard

FILES = 50_000
PATTERN = r"def[[:space:]]+total_\w+"
MODES = {"files_with_matches": "--files-with-matches", "content": "--line-number"}


class Stopwatch:
    @on("tool.call")
    async def time(self, api, e, next):
        started = perf_counter()
        result = await next(e)
        self.seconds, self.text = perf_counter() - started, result.text
        return result


def fill(slot: Path):
    """Files of 4 KB, 100 to a folder, of which one in 500 matches."""
    body = "".join(f"def step_{n}(value):\n    return value + {n}\n\n" for n in range(100))
    for n in range(FILES):
        (folder := slot / f"package_{n // 100}").mkdir(parents=True, exist_ok=True)
        (folder / f"module_{n}.py").write_text(body + ("" if n % 500 else f"def total_{n}(): ...\n"))
    subprocess.run(["git", "init", "-q", slot], check=True)


async def grep(folder):
    slot, watch = folder / "slot", Stopwatch()
    fill(slot)

    def sides(api, mode):
        def work(prompt):
            yield Call("Grep", pattern=PATTERN, output_mode=mode)
            yield Say("Done.")

        async def ours():
            await api.agent.wait((await api.agent.spawn("Search.", model=work, slot=slot)).id)
            assert len(watch.text.splitlines()) == FILES // 500, watch.text
            return watch.seconds

        async def theirs():
            started = perf_counter()
            done = await anyio.run_process(
                ["rg", MODES[mode], PATTERN, "."], cwd=slot, env={"PATH": os.environ["PATH"]}
            )
            assert len(done.stdout.splitlines()) == FILES // 500
            return perf_counter() - started

        return ours, theirs

    async with Engine([watch, SlotGuard()], run_dir=folder / "run") as engine:
        for mode in MODES:
            work = f"Grep on 50,000 files, `{mode}`"
            yield await paired(work, "ripgrep", *sides(engine.api, mode), rounds=15, target=1.5)
