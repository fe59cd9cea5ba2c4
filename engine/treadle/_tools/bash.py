"""The Bash tool. As in Claude Code, a command that outlasts its timeout moves to the background."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from treadle._errors import describe
from treadle._events.results import ToolResult
from treadle._events.sandbox import Sandbox
from treadle._network.private import PrivateNetwork
from treadle._process import runner
from treadle._process.limits.wording import file_size_note
from treadle._tools.excerpt import excerpt
from treadle._tools.spec import BeforeCut

if TYPE_CHECKING:
    from treadle._tools.inputs import Bash

OUTPUT_LIMIT = 256 << 20


class _Job:
    """A command, which may outlive the call that began it, and the task that holds its processes."""

    def __init__(
        self,
        command: str,
        *,
        cwd: Path,
        env: dict[str, str],
        sandbox: Sandbox | None,
        network: PrivateNetwork | None,
        output: Path,
        on_limit: Callable[[str], object],
    ) -> None:
        self.started, self.exited = anyio.Event(), anyio.Event()
        self.answered = anyio.Event()
        self.code: int | None = None
        self.trouble = "The command was ended before it finished."
        self.limit_note = ""
        self.in_background = False
        self._sandbox, self._on_limit = sandbox, on_limit
        self._scope = anyio.CancelScope()

        async def process() -> AbstractAsyncContextManager[runner.Child]:
            argv, namespace = ["bash", "-c", "--", command], await network.namespace() if network else None
            return runner.start(argv, cwd=cwd, env=env, sandbox=sandbox, output=output, namespace=namespace)

        self.task = asyncio.create_task(self._hold(process(), output))

    def cancel(self) -> None:
        self._scope.cancel()

    async def _hold(
        self, process: Awaitable[AbstractAsyncContextManager[runner.Child]], output: Path
    ) -> None:
        try:
            with self._scope:
                async with await process as child, anyio.create_task_group() as group:
                    self.started.set()
                    group.start_soon(self._bound, output)
                    code = await child.wait()
                    await child.check_disk()
                    self.code = (code or 1) if child.overrun else code
                    self.limit_note = child.overrun or file_size_note(self._sandbox, "", code)
                    self.exited.set()
                    await child.wait_all()  # This waits for what it started with `&`.
                    # Once the call has been answered, the agent needs another way to hear of it.
                    untold = self.limit_note if self.in_background else ""
                    if note := untold or (not self.limit_note and child.overrun):
                        self._on_limit(f"{note} (This is about the command that writes to {output}.)")
                    group.cancel_scope.cancel()
        except Exception as error:
            self.trouble = describe(error)
        finally:
            self.started.set()
            self.exited.set()

    async def _bound(self, output: Path) -> None:
        with suppress(OSError):
            while output.lstat().st_size <= OUTPUT_LIMIT:
                await anyio.sleep(0.2)
            self.trouble = f"The command was ended: it printed over {OUTPUT_LIMIT >> 20} MiB to {output}"
            self.cancel()
        # Its file is gone. In a sandbox no command can signal another, so this is how an agent ends one.
        await self.answered.wait()
        self.cancel()


class Shell:
    def __init__(
        self,
        temp_dir: Path,
        sandbox: Sandbox | None,
        environ: Callable[[], dict[str, str]],
        network: PrivateNetwork | None,
        on_limit: Callable[[str], object],
    ) -> None:
        self._temp_dir = temp_dir.resolve()
        self._sandbox, self._network = sandbox, network
        self._environ = environ
        self._jobs: set[_Job] = set()
        self._on_limit = on_limit

    async def run(self, args: "Bash", cwd: Path, before_cut: BeforeCut | None) -> ToolResult:
        env = self._environ()
        timeout = _timeout(args.timeout, env)
        output = self._temp_dir / f"bash-{os.urandom(6).hex()}.output"
        job = _Job(
            args.command,
            cwd=cwd,
            env=env,
            sandbox=self._sandbox,
            network=self._network,
            output=output,
            on_limit=self._on_limit,
        )
        self._jobs.add(job)
        job.task.add_done_callback(lambda _: self._jobs.discard(job))
        try:
            await job.started.wait()
            with anyio.move_on_after(0 if args.run_in_background else timeout):
                await job.exited.wait()
        except BaseException:
            await _end([job])
            raise
        job.answered.set()
        if not job.exited.is_set():
            job.in_background = True
            how = "runs in" if args.run_in_background else f"outlasted its {timeout:g} s timeout and moved to"
            where = f"To end it, remove the file that its output is written to: {output}"
            return ToolResult(text=f"The command {how} the background. {where}")
        if job.code is None:
            return ToolResult(text=job.trouble, is_error=True)
        text = await excerpt(output, before_cut)
        if job.code:
            status = f"Exit code {job.code}" if job.code > 0 else f"Ended by signal {-job.code}"
            return ToolResult(
                text="\n".join(filter(None, [status, text.rstrip(), job.limit_note])), is_error=True
            )
        return ToolResult(text=text or "(no output)")

    async def settle(self) -> None:
        await _end(list(self._jobs))


async def _end(jobs: list[_Job]) -> None:
    for job in jobs:
        job.cancel()
    if jobs:
        with anyio.CancelScope(shield=True):
            await asyncio.wait([job.task for job in jobs])


def _timeout(asked: float, env: Mapping[str, str]) -> float:
    """In seconds, from milliseconds. A variable that is not a positive number counts as unset."""

    def setting(name: str, default: int) -> int:
        value = env.get(name, "").strip()
        return (value.isdecimal() and int(value)) or default

    usual = setting("BASH_DEFAULT_TIMEOUT_MS", 120_000)
    return min(asked or usual, setting("BASH_MAX_TIMEOUT_MS", max(usual, 600_000))) / 1000
