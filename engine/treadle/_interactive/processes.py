"""The two processes. The command becomes Claude Code, and the engine runs in a child with no terminal.

So the exit code, signals, job control and the terminal are Claude Code's own, with nothing to pass on. And
when the engine dies, the person keeps their session, in which every call is then denied.
"""

import json
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn

import anyio

from treadle._errors import SetupError

Ready = Callable[[list[str], Path], None]
"""Takes Claude Code's command line, and a file for all that the engine prints from then on."""
_POLL = 0.2


def run_beside_engine(serve: Callable[[Ready], Awaitable[None]]) -> None:
    """Returns only in the engine's process, where `serve` is cancelled once Claude Code has ended."""
    reader, writer = os.pipe()
    claude_pid = os.getpid()
    if engine_pid := os.fork():
        os.close(writer)
        _become_claude(reader, engine_pid)
    os.close(reader)
    os.setsid()
    _redirect(Path(os.devnull), "rb", 0)
    os.dup2(2, 1)

    def ready(argv: list[str], output: Path) -> None:
        _redirect(output, "ab", 1, 2)
        with os.fdopen(writer, "w") as pipe:
            json.dump(argv, pipe)

    async def main() -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_cancel_when_orphaned, claude_pid, tasks.cancel_scope)
            tasks.start_soon(_cancel_when_signalled, tasks.cancel_scope)
            await serve(ready)
            tasks.cancel_scope.cancel()

    anyio.run(main)


def _become_claude(reader: int, engine_pid: int) -> NoReturn:
    with os.fdopen(reader) as pipe:
        argv = pipe.read()
    if not argv:
        code = os.waitstatus_to_exitcode(os.waitpid(engine_pid, 0)[1])
        if code > 0:
            sys.exit(code)  # The engine has said why.
        raise SetupError("the engine ended before Claude Code could start")
    # Python ignores these two, and a program that it becomes would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    words = json.loads(argv)
    os.execv(words[0], words)


def _redirect(path: Path, mode: str, *descriptors: int) -> None:
    sys.stdout.flush()
    with path.open(mode) as file:
        for descriptor in descriptors:
            os.dup2(file.fileno(), descriptor)


async def _cancel_when_orphaned(parent: int, scope: anyio.CancelScope) -> None:
    while os.getppid() == parent:
        await anyio.sleep(_POLL)
    scope.cancel()


async def _cancel_when_signalled(scope: anyio.CancelScope) -> None:
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        await anext(signals)
    scope.cancel()
