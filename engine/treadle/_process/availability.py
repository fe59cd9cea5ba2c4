"""Whether a kind of sandbox works on this machine."""

import os
import sys
import tempfile
from pathlib import Path

from treadle._errors import ProcessError, unknown
from treadle._events.sandbox import Sandbox
from treadle._process.runner import run


async def sandbox_problem(kind: str) -> str | None:
    """Try "bwrap" or "landlock" for real. None if it allows one write and stops another, else why not."""
    if kind not in ("bwrap", "landlock"):
        return unknown("sandbox", kind, ("bwrap", "landlock"))
    if sys.platform != "linux":
        return f"{kind} needs Linux"
    with tempfile.TemporaryDirectory(prefix="treadle-trial-") as folder:
        inside = Path(folder, "inside")
        inside.mkdir()
        sandbox = Sandbox(kind="bwrap" if kind == "bwrap" else "landlock", writable=(inside,))
        trial = ["sh", "-c", "echo > allowed; echo > ../forbidden"]
        try:
            done = await run(trial, cwd=inside, env={"PATH": os.defpath}, timeout=60, sandbox=sandbox)
        except ProcessError as error:
            return str(error).removeprefix("cannot run 'sh': ")
        if Path(folder, "forbidden").exists():
            return f"{kind} let a write outside the sandbox through"
        if not (inside / "allowed").exists():
            return f"{kind} refused a write inside the sandbox: {done.stderr.strip()}"
    return None
