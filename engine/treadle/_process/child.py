"""A running command: how it is started in its sandbox, and how its whole tree is ended."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

import anyio

from treadle._errors import ProcessError
from treadle._events.sandbox import Sandbox
from treadle._process import group
from treadle._process.command import Command, Stdio, Tree
from treadle._process.limits.watch import Watch
from treadle._process.pipes import Excerpt, Reader, Writer
from treadle._process.sandboxes import KINDS, container, unenforceable
from treadle._process.supervised import Supervised

START_TIMEOUT = 60


class Child:
    stdin: Writer
    stdout: Reader
    """It ends when the process does, even if a descendant holds the pipe."""

    def __init__(
        self,
        *,
        stderr: Excerpt,
        sink: Callable[[bytes], object] | None = None,
        on_limit: Callable[[str], object] | None = None,
    ) -> None:
        """A `sink` takes stdout, with what descendants write later. `Watch` explains `on_limit`."""
        self.returncode: int | None = None
        self.overrun: str | None = None
        """Why the engine stopped it, if it went over a limit of its sandbox."""
        self._on_limit = on_limit
        self._watch: Watch | None = None
        self._stderr, self._sink = stderr, sink
        self._exit = asyncio.Event()
        self._tree: Tree | None = None
        self._held = ExitStack()

    @property
    def pid(self) -> int:
        """Under bubblewrap it is `bwrap`'s, and with a container the client's."""
        assert self._tree
        return self._tree.pid

    @property
    def lost(self) -> str | None:
        """After `end`: why the container could not be reached, if it could not."""
        return self._tree.reports.get("lost") if isinstance(self._tree, Supervised) else None

    def stderr_tail(self) -> str:
        self._errors.catch_up()
        return self._stderr.text()

    async def wait(self) -> int:
        """The exit code, negative for a signal. Descendants live on until `end`."""
        await self._exit.wait()
        assert self.returncode is not None
        return self.returncode

    async def check_disk(self) -> None:
        """After `wait`: set `overrun` if the command filled its slot since the last look."""
        if self._watch:
            await self._watch.look_at_disk()

    async def wait_all(self) -> None:
        """Wait for the descendants too. In a container, any that outlive the command last until `end`."""
        assert isinstance(self._tree, Supervised)
        await self._tree.finished.wait()

    async def launch(self, command: Command, sandbox: Sandbox | None, *, light: bool) -> None:
        """A `light` command with no sandbox is not worth the start of a supervisor."""
        began = time.time()
        try:
            if sandbox is None and light and group.supported():
                with ExitStack() as theirs:
                    self._tree = group.Group(command, self._pipes(theirs), self._exited)
            else:
                with anyio.fail_after(START_TIMEOUT):
                    await self._supervise(command, sandbox or Sandbox())
        except TimeoutError:
            raise command.failure(f"it had not started after {START_TIMEOUT} s") from None
        except (OSError, ValueError, ProcessError) as error:
            raise command.failure(error) from None
        if self._sink:
            self.stdout.divert(self._sink)
        if sandbox and isinstance(self._tree, Supervised):
            temp_dir = sandbox.env.get("TMPDIR") or command.env.get("TMPDIR")
            self._watch = Watch(self._tree, sandbox, temp_dir, began, self._overran, self._on_limit)

    async def end(self) -> None:
        """End the whole tree. No cancellation cuts this short: it is raised afterwards."""
        cancelled = None
        if self._watch:
            self._watch.close()
        try:
            if tree := self._tree:
                tree.terminate()
                began = time.monotonic()
                while not tree.gone(waited := time.monotonic() - began):
                    try:
                        with anyio.CancelScope(shield=True):
                            await asyncio.sleep(min(0.001 + waited / 4, 0.05))
                    except asyncio.CancelledError as error:  # `Task.cancel` goes through a shield
                        cancelled = error
        finally:
            if self._tree:
                self._tree.close()
            self._held.close()
        if cancelled:
            raise cancelled

    async def _supervise(self, command: Command, sandbox: Sandbox) -> None:
        if why := unenforceable(sandbox):
            raise ProcessError(why)
        command = replace(command, env=sandbox.environ(command.env))
        kind = KINDS[sandbox.kind]
        confinement = kind.confine(command, sandbox, self._held)
        with ExitStack() as theirs:
            self._tree = tree = Supervised(confinement, self._pipes(theirs), self._exited)
        if await tree.launch():
            if sandbox.container:
                await self._let_in(sandbox.container.name)
        elif why := tree.reports.get("failed"):
            raise ProcessError(why)
        elif (
            confinement.wrapper and confinement.wrapper != kind.confine(command, sandbox, self._held).wrapper
        ):
            # A path went away before it could be mounted.
            await self.end()
            self._forget()
            await self._supervise(command, sandbox)
        else:
            raise ProcessError(self.stderr_tail().strip() or "its supervisor died")

    async def _let_in(self, name: str) -> None:
        greeting = b""
        with suppress(anyio.EndOfStream, anyio.BrokenResourceError):
            while not greeting.endswith(container.READY):
                greeting += await self.stdout.receive()
            await self.stdin.send(b"\n")
            return
        await self.wait()
        why = (self.stderr_tail() + greeting.decode(errors="replace")).strip()
        raise ProcessError(f"in the container {name!r}: {why}")

    def _overran(self, why: str) -> None:
        self.overrun = why
        self._errors.catch_up()
        self._stderr.add(f"\n{why}\n".encode())

    def _forget(self) -> None:
        self.returncode = self._tree = None
        self._exit.clear()
        self._stderr.clear()

    def _pipes(self, theirs: ExitStack) -> Stdio:
        """Open our ends. Returns the child's, which close with `theirs`."""
        stdin, ours = os.pipe()
        theirs.callback(os.close, stdin)
        self.stdin = Writer(ours)
        self._held.callback(self.stdin.close)

        def reader(sink: Callable[[bytes], object] | None) -> tuple[Reader, int]:
            ours, end = os.pipe()
            theirs.callback(os.close, end)
            stream = Reader(ours, sink)
            self._held.callback(stream.close)
            return stream, end

        self.stdout, stdout = reader(None)
        self._errors, stderr = reader(self._stderr.add)
        return stdin, stdout, stderr

    def _exited(self, code: int) -> None:
        self.returncode = code
        self.stdin.close(anyio.BrokenResourceError)
        if self.stdout.diverted:
            self.stdout.catch_up()
        else:
            self.stdout.close()
        self._exit.set()
