"""The two ways to run a process. Neither lets anything that it started outlive it."""

import os
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from treadle._errors import ProcessError
from treadle._events.results import Completed
from treadle._events.sandbox import Sandbox
from treadle._process.child import Child
from treadle._process.command import Command
from treadle._process.limits.wording import file_size_note
from treadle._process.namespace import Namespace
from treadle._process.pipes import Excerpt

__all__ = ["Child", "run", "start"]

KEPT = 1 << 20
"""Bytes that `run` keeps of each end of each stream."""
STDERR_TAIL = 1 << 13


async def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: str | bytes | None = None,
    timeout: float | None = 600,
    sandbox: Sandbox | None = None,
    lossless: bool = False,
    namespace: Namespace | None = None,
) -> Completed:
    """Run a command to its end. `env` is its whole environment. Raises `ProcessError` if it cannot start."""
    command = Command(argv=argv, cwd=Path(cwd), env=env, namespace=namespace)
    data = stdin.encode(errors="replace") if isinstance(stdin, str) else stdin
    stdout, stderr = Excerpt(head=KEPT, tail=KEPT), Excerpt(head=KEPT, tail=KEPT)
    child = Child(stderr=stderr, sink=stdout.add)
    await checkpoint_if_cancelled()
    try:
        await child.launch(command, sandbox, light=True)
        with anyio.move_on_after(timeout):
            if data:
                with suppress(anyio.BrokenResourceError):  # it need not read all of its input
                    await child.stdin.send(data)
            child.stdin.close()
            await child.wait()
        timed_out = child.returncode is None
        await child.check_disk()
    finally:
        await child.end()
    code = child.returncode
    if code is None or (timed_out and code == 0):  # a tidy exit on TERM is still no success
        code = -signal.SIGTERM
    if code and child.lost is not None:
        raise ProcessError(f"the container went away while {argv[0]!r} ran: {child.lost}")
    if child.overrun:
        code = code or 1
    output = stdout.text("surrogateescape" if lossless else "replace")
    if code and (note := file_size_note(sandbox, output + stderr.text(), code)):
        stderr.add(f"\n{note}\n".encode())
    return Completed(
        exit_code=code,
        stdout=output,
        stderr=stderr.text(),
        timed_out=timed_out,
        dropped=stdout.dropped + stderr.dropped,
        over_limit=child.overrun is not None,
    )


@asynccontextmanager
async def start(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    sandbox: Sandbox | None = None,
    output: Path | None = None,
    namespace: Namespace | None = None,
    on_limit: Callable[[str], object] | None = None,
    light: bool = False,
) -> AsyncIterator[Child]:
    """Start a long-lived process. On the way out its whole tree is ended, and until then descendants live.

    With `output`, stdin is closed and both streams are appended to that file. `on_limit` is for an agent's
    CLI: it is told when a command of the CLI's is stopped for going over a limit, and the CLI lives on.
    """
    command = Command(argv=argv, cwd=Path(cwd), env=env, merged=output is not None, namespace=namespace)
    await checkpoint_if_cancelled()
    with ExitStack() as files:
        file = None if output is None else _open(output, command, files)

        def append(data: bytes) -> None:
            assert file is not None
            with suppress(OSError):  # a full disk must not stall the command
                os.write(file, data)

        stderr = Excerpt(head=0, tail=STDERR_TAIL)
        child = Child(stderr=stderr, sink=append if output else None, on_limit=on_limit)
        try:
            await child.launch(command, sandbox, light=light)
            if output:
                child.stdin.close()
            yield child
        finally:
            await child.end()


def _open(output: Path, command: Command, files: ExitStack) -> int:
    # The command never holds the file itself: its `> /dev/stderr` would empty it. The folder may be the
    # agent's, so a link or a FIFO may lie in wait there.
    try:
        fd = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
    except OSError as error:
        raise command.failure(error) from None
    files.callback(os.close, fd)
    return fd
