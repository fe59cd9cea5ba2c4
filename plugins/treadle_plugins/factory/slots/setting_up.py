"""Running the `setup` commands in a slot."""

import time
from collections.abc import Sequence
from pathlib import Path

from treadle import Api
from treadle_plugins.factory.leaks import traces
from treadle_plugins.factory.leaks.known import Secrets
from treadle_plugins.slot_setup import SetupResult, SlotSetup

TIMEOUT = 1800


async def set_up(api: Api, commands: Sequence[str], slot: Path, secrets: Secrets) -> str:
    """The command that failed and its output, or nothing. Raises if a secret may be left in the slot."""

    async def core(e: SlotSetup) -> SetupResult:
        marks, started = await secrets.declare(e.secrets), time.time()
        problem = await _run_all(api, commands, e, secrets)
        if files := await traces.erase(api, marks, slot, e.shared, started):
            names = secrets.mask(", ".join(files[:5]) + (" and others" if files[5:] else ""))
            api.session.tell(
                f"factory: setup wrote its secret to {names}, so a mark now stands there instead."
            )
        return SetupResult(problem=problem)

    return (await api.emit(SlotSetup(slot=slot), core)).problem if commands else ""


async def _run_all(api: Api, commands: Sequence[str], e: SlotSetup, secrets: Secrets) -> str:
    for command in commands:
        argv = ["sh", "-c", f"exec 2>&1; {command}"]
        done = await api.process.run(argv, slot=e.slot, env=e.secrets, timeout=TIMEOUT)
        if done.exit_code:
            how = "timed out" if done.timed_out else f"ended with exit code {done.exit_code}"
            output = await api.agent.screen(secrets.mask(done.stdout + done.stderr), "gate")
            return f"The setup command `{command}` {how}:\n{output.strip()[-8000:]}"
    return ""
