"""Glob and Grep. The search has a process to itself, since nothing else can stop a runaway regex."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from treadle._errors import TreadleError
from treadle._process import runner
from treadle._tools.fence import Fence

if TYPE_CHECKING:
    from treadle._tools.inputs import Input

TIMEOUT = 30


async def search(fence: Fence, args: "Input", cwd: Path) -> str:
    request = {"tool": type(args).__name__, "fence": fence, "cwd": str(cwd), "args": args.model_dump()}
    # The finder keeps to the fence itself. It starts outside the slot, so it imports nothing from there.
    done = await runner.run(
        [sys.executable, "-P", "-m", "treadle._tools.finder"],
        cwd=Path("/"),
        env=dict(os.environ),
        stdin=orjson.dumps(request),
        timeout=TIMEOUT,
        sandbox=None,
    )
    if done.timed_out:
        raise TreadleError(f"The search took over {TIMEOUT} s. Simplify the pattern, or narrow the path.")
    if done.exit_code:
        raise TreadleError(done.stderr.strip() or f"The search ended with status {done.exit_code}.")
    return done.stdout
