"""Whether a kind of sandbox works on this machine."""

import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from treadle._errors import ProcessError, unknown
from treadle._events.sandbox import Sandbox
from treadle._process.namespace import NamespaceMaker
from treadle._process.runner import run
from treadle._process.sandboxes import unenforceable
from treadle._temp import TempFolder


async def sandbox_problem(kind: str, *, network: bool = False) -> str | None:
    """Try "bwrap" or "landlock" for real. None if it allows one write and stops another, else why not.

    With `network`, it must also be able to hold a command to a network list.
    """
    if kind not in ("bwrap", "landlock"):
        return unknown("sandbox", kind, ("bwrap", "landlock"))
    if sys.platform != "linux":
        return f"{kind} needs Linux"
    with TempFolder() as folder, ExitStack() as held:
        inside = Path(folder, "inside")
        inside.mkdir()
        sandbox = Sandbox(
            kind="bwrap" if kind == "bwrap" else "landlock",
            writable=(inside,),
            network=() if network else None,
        )
        if why := unenforceable(sandbox):
            return why
        trial = ["sh", "-c", "echo > allowed; echo > ../forbidden; readlink /proc/self/ns/net"]
        try:
            maker = held.enter_context(closing(NamespaceMaker()))
            namespace = held.enter_context(closing(await maker.make())) if network else None
            done = await run(
                trial, cwd=inside, env={"PATH": os.defpath}, timeout=60, sandbox=sandbox, namespace=namespace
            )
        except ProcessError as error:
            return str(error).removeprefix("cannot run 'sh': ")
        if Path(folder, "forbidden").exists():
            return f"{kind} let a write outside the sandbox through"
        if not (inside / "allowed").exists():
            return f"{kind} refused a write inside the sandbox: {done.stderr.strip()}"
        if network and done.stdout.strip() == str(Path("/proc/self/ns/net").readlink()):
            return f"{kind} left a command on the host's network"
    return None
