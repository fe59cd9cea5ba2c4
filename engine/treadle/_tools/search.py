"""Glob and Grep. A search has a process to itself, since nothing else can stop a runaway regex."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import orjson

from treadle._errors import TreadleError
from treadle._events.sandbox import Sandbox
from treadle._process import runner
from treadle._tools import ripgrep
from treadle._tools.fence import Fence
from treadle._tools.results import Found, Source
from treadle._tools.screening import screened
from treadle._tools.spec import BeforeCut

if TYPE_CHECKING:
    from treadle._tools.inputs import Glob, Grep

TIMEOUT = 30


async def grep(
    fence: Fence, sandbox: Sandbox | None, args: "Grep", cwd: Path, before_cut: BeforeCut | None
) -> str:
    found = await _grep(fence, sandbox, args, cwd)
    return await screened(found, fence, cwd, before_cut) if before_cut else found.text


async def _grep(fence: Fence, sandbox: Sandbox | None, args: "Grep", cwd: Path) -> Found:
    with anyio.move_on_after(TIMEOUT):
        if program := ripgrep.program(fence, sandbox):
            with suppress(ripgrep.PatternRefused):
                return await ripgrep.Ripgrep(program, fence, sandbox, args, cwd).search()
        return await _find(fence, args, cwd)
    raise _too_slow()


async def glob(fence: Fence, args: "Glob", cwd: Path) -> str:
    with anyio.move_on_after(TIMEOUT):
        return (await _find(fence, args, cwd)).text
    raise _too_slow()


def _too_slow() -> TreadleError:
    return TreadleError(f"The search took over {TIMEOUT} s. Simplify the pattern, or narrow the path.")


async def _find(fence: Fence, args: "Glob | Grep", cwd: Path) -> Found:
    request = {"tool": type(args).__name__, "fence": fence, "cwd": str(cwd), "args": args.model_dump()}
    # The finder keeps to the fence itself. It starts outside the slot, so it imports nothing from there.
    done = await runner.run(
        [sys.executable, "-P", "-m", "treadle._tools.finder"],
        cwd=Path("/"),
        env=dict(os.environ),
        stdin=orjson.dumps(request),
        timeout=None,
        sandbox=None,
    )
    if done.exit_code:
        raise TreadleError(done.stderr.strip() or f"The search ended with status {done.exit_code}.")
    text, sources = orjson.loads(done.stdout)
    return Found(text, {line: Source(*source) for line, source in sources.items()})
