"""A program that runs a factory whose slots lie on a small disk, which its first task fills.

Usage: python -m support.small_disk COMMAND MAX_DISK FOLDER, in a mount namespace of its own. Prints what
became of the tasks, as JSON.
"""

import json
import subprocess
import sys
from pathlib import Path

import anyio

from support.factory import Shop
from treadle_plugins import SlotGuard


async def main(command, max_disk, top):
    shop = Shop(Path(top), {".gitignore": "*.log\n"})
    shop.slots.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", shop.slots], check=True)
    shop.add(endless=f"test -e endless || {{ echo work > endless; {command}; }}", honest="echo work > honest")
    guard = SlotGuard(sandbox="bwrap", max_disk=max_disk, max_file_size=max_disk)
    await shop.drain(guard=guard, slots=1, backoff=0.05)
    first, *_ = shop.records("tool.result")
    print(json.dumps({"states": shop.states(), "result": first["text"], "landed": sorted(shop.files())}))


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
