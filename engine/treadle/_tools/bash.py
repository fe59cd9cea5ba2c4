"""The Bash tool. As in Claude Code, a command that outlasts its timeout moves to the background."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from treadle._errors import TreadleError
from treadle._events.results import ToolResult
from treadle._events.sandbox import Sandbox
from treadle._process import runner
from treadle._tools.fence import Fence

if TYPE_CHECKING:
    from treadle._tools.inputs import Bash

SHOWN_LIMIT = 30_000
OUTPUT_LIMIT = 256 << 20


class Shell:
    def __init__(
        self, temp_dir: Path, sandbox: Sandbox | None, environ: Callable[[], dict[str, str]]
    ) -> None:
        self._temp_dir = temp_dir.resolve()
        self._sandbox = sandbox
        self._environ = environ
        # A command may outlive the call that began it, so each has a task, which `settle` collects.
        self._commands: dict[asyncio.Task[int | None], anyio.CancelScope] = {}

    async def run(self, args: "Bash", cwd: Path) -> ToolResult:
        env = self._environ()
        timeout = _timeout(args.timeout, env)
        output = self._temp_dir / f"bash-{os.urandom(6).hex()}.output"
        scope, started = anyio.CancelScope(), anyio.Event()
        task = asyncio.create_task(self._supervise(args.command, cwd, env, output, scope, started))
        self._commands[task] = scope
        try:
            await started.wait()
            await asyncio.wait([task], timeout=0 if args.run_in_background else timeout)
        except BaseException:
            await self._end([task])
            raise
        if not task.done():
            how = "runs in" if args.run_in_background else f"outlasted its {timeout:g} s timeout and moved to"
            return ToolResult(text=f"The command {how} the background. Its output is written to: {output}")
        self._commands.pop(task, None)
        code, text = task.result(), _collect(output)
        if code is None:
            return ToolResult(text=f"The command was ended before it finished.\n{text}", is_error=True)
        if code:
            status = f"Exit code {code}" if code > 0 else f"Ended by signal {-code}"
            return ToolResult(text=f"{status}\n{text}".rstrip(), is_error=True)
        return ToolResult(text=text or "(no output)")

    async def settle(self) -> None:
        await self._end(list(self._commands))

    async def _supervise(
        self,
        command: str,
        cwd: Path,
        env: dict[str, str],
        output: Path,
        scope: anyio.CancelScope,
        started: anyio.Event,
    ) -> int | None:
        try:
            with scope:
                argv = ["bash", "-c", "--", command]
                async with runner.start(
                    argv, cwd=cwd, env=env, sandbox=self._sandbox, output=output
                ) as child:
                    started.set()
                    while _size(output) <= OUTPUT_LIMIT:
                        with anyio.move_on_after(0.2):
                            return await child.wait()
                raise TreadleError(
                    f"The command was ended: it printed over {OUTPUT_LIMIT >> 20} MiB to {output}"
                )
            return None
        finally:
            started.set()

    async def _end(self, tasks: list[asyncio.Task[int | None]]) -> None:
        for task in tasks:
            if scope := self._commands.get(task):
                scope.cancel()
        if tasks:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(tasks)
        for task in tasks:
            self._commands.pop(task, None)
            if not task.cancelled():
                task.exception()  # nobody is left to read it


def _timeout(asked: float, env: Mapping[str, str]) -> float:
    """In seconds, from milliseconds. A variable that is not a positive number counts as unset."""

    def setting(name: str, default: int) -> int:
        value = env.get(name, "").strip()
        return (value.isdecimal() and int(value)) or default

    usual = setting("BASH_DEFAULT_TIMEOUT_MS", 120_000)
    return min(asked or usual, setting("BASH_MAX_TIMEOUT_MS", max(usual, 600_000))) / 1000


def _size(output: Path) -> int:
    with suppress(OSError):
        return output.lstat().st_size
    return 0


def _collect(output: Path) -> str:
    """The output, or its two ends. The file is the agent's to tamper with, so no link is followed."""
    try:
        with Fence().open(output) as file:
            data = file.read(SHOWN_LIMIT + 1)
            if len(data) > SHOWN_LIMIT:
                half = SHOWN_LIMIT // 2
                left_out = file.seek(-half, os.SEEK_END) - half
                note = f"\n[{left_out} bytes left out. The whole output is in {output}]\n"
                data = data[:half] + os.fsencode(note) + file.read(half)
            else:
                output.unlink()
    except OSError:
        return f"[The output is lost: the command removed or replaced {output}]"
    return data.decode(errors="replace").rstrip("\n")
