"""A program that runs a factory in a crowded repository, where two tasks run away, as whichever user runs it.

Usage: python -m support.runaway_tasks FOLDER. Prints what became of the tasks, as JSON.
"""

import json
import sys
from pathlib import Path

import anyio

from support.factory import Shop
from treadle_plugins import SlotGuard

CROWD = 3500


def main(top):
    shop = Shop(top, {".gitignore": "*.log\n"} | {f"f{n}": "" for n in range(CROWD)})
    shop.add(
        endless="echo work > endless; yes | head -c 16M > debug.log",
        many="echo work > many; for n in $(seq 16); do yes | head -c 3M > $n.log; done",
        honest="echo work > honest",
    )
    guard = SlotGuard(sandbox="bwrap", max_file_size="4 MiB", max_disk="32 MiB")
    anyio.run(lambda: shop.drain(guard=guard, slots=3))
    results = {record["labels"]["task"]: record["text"] for record in shop.records("tool.result")}
    landed = sorted(shop.files() & results.keys())
    print(json.dumps({"states": shop.states(), "results": results, "landed": landed}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
