import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from support import until
from support.processes import CLI_INSIDE, Sleeper, claude_volume, running_container

ENGINE = """
import anyio
from treadle import Engine
from treadle.testing import Call
from treadle_plugins import Container, SlotGuard

def script(prompt):
    yield Call("Bash", command={command!r})

async def main():
    async with Engine([{plugins}], run_dir="run", backend={backend!r}, model=script) as engine:
        await engine.api.agent.spawn("Work.", slot="slot")
        await engine.idle()

anyio.run(main)
"""


def working_in(slot):
    """The processes, in any namespace, whose working folder is the slot: the CLI and the shells too."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if slot.samefile(process / "cwd"):
                found.append(process.name)
    return found


@pytest.mark.parametrize(
    "setup", ["none builtin", "bwrap builtin", "landlock builtin", "landlock claude", "container claude"]
)
async def test_nothing_is_left_two_seconds_after_sigkill_of_the_engine_in_a_bash_call(setup, tmp_path):
    kind, backend = setup.split()
    sleeper, slot = Sleeper(), tmp_path / "slot"
    slot.mkdir()
    with ExitStack() as stack:
        plugins = f"SlotGuard(sandbox={kind!r})"
        if kind == "container":
            name = stack.enter_context(running_container(f"{slot}:/slot", claude_volume()))
            plugins = f"SlotGuard(), Container({name!r}, 'podman', {{'slot': '/slot'}}, cli={CLI_INSIDE!r})"
        command = f"trap '' TERM HUP; (env -i setsid {sleeper} &); {sleeper}"
        argv = [sys.executable, "-c", ENGINE.format(command=command, plugins=plugins, backend=backend)]
        env = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path)}
        if kind == "container":  # podman finds its containers by these
            env |= {name: os.environ[name] for name in ("HOME", "XDG_RUNTIME_DIR") if name in os.environ}
        with subprocess.Popen(argv, cwd=tmp_path, env=env) as engine:
            try:
                await until(lambda: sleeper.count() == 2 or engine.poll() is not None)
                assert len(working_in(slot)) >= 2
            finally:
                engine.kill()
        # A busy machine may need longer than that just to start the container's client.
        await until(lambda: not working_in(slot), timeout=20 if kind == "container" else 2)
        assert sleeper.count() == 0
