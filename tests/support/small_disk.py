"""A program that runs a factory with a small disk, which its first task fills.

Usage: python -m support.small_disk slots|repo SIZE COMMAND MAX_DISK FOLDER, in a mount namespace of its own.
The first word says what lies on that disk, and SIZE is an option of tmpfs. Prints the outcome, as JSON.
"""

import json
import subprocess
import sys
from pathlib import Path

import anyio

from support.factory import Shop
from treadle import TreadleError
from treadle_plugins import SlotGuard


async def main(crowded, size, command, max_disk, top):
    (disk := Path(top, "disk")).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", size, "tmpfs", disk], check=True)
    roomy = Path(top, "roomy")
    shop = Shop(disk if crowded == "repo" else roomy, {".gitignore": "*.log\n"})
    shop.slots = disk if crowded == "slots" else roomy
    shop.add(endless=f"test -e endless || {{ echo work > endless; {command}; }}", honest="echo work > honest")
    guard = SlotGuard(sandbox="bwrap", max_disk=max_disk, max_file_size=max_disk)
    try:
        async with shop.factory(guard=guard, slots=1, backoff=0.05) as factory:
            await factory.run(until_idle=True)
    except TreadleError as error:
        print(json.dumps({"error": str(error)}))
        return
    first, *_ = shop.records("tool.result")
    night = {
        "states": shop.states(),
        "result": first["text"],
        "reason": shop.tasks()["endless"]["reason"],
        "landed": sorted(shop.files()),
        "litter": [*map(str, shop.repo.rglob("tmp_*")), *shop.git("status", "--porcelain").splitlines()],
        "slots": len([*shop.slots.glob("*/*/repo")]),
        "leftovers": [*map(str, shop.leftovers())],
    }
    print(json.dumps(night))


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
