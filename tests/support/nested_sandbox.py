"""A program whose agent makes a sandbox of its own, without `allow_mounts` and with it.

Usage: python -m support.nested_sandbox FOLDER. Prints what the agent read each time, as JSON.
"""

import asyncio
import json
import sys
from pathlib import Path

from support.guarded import Yard, bash
from treadle_plugins import SlotGuard


async def main(yard):
    seen = []
    for allow_mounts in (False, True):
        async with yard.engine(SlotGuard(sandbox="bwrap", allow_mounts=allow_mounts)) as engine:
            seen += await yard.play(engine, bash("bwrap --ro-bind / / echo inside"))
    print(json.dumps(seen))


if __name__ == "__main__":
    asyncio.run(main(Yard(Path(sys.argv[1]))))
