"""Looks at a running command, and stops it when it is over a limit."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio

from treadle._errors import describe
from treadle._events.sandbox import Sandbox
from treadle._process.limits import census, disk
from treadle._process.limits.census import Census, Process
from treadle._process.limits.wording import Overrun
from treadle._process.supervised import Supervised

Step = Callable[[], Awaitable[None]]

INTERVAL = 0.25
"""Seconds between two looks. A command that is over sooner costs none."""
SHORTEST_RESPITE = 0.005


class Watch:
    """Owns the tasks that look, until `close`. `on_end` is told why the whole tree was ended.

    With `on_limit` the command is an agent's CLI. Only the commands that it runs are killed then, where that
    is enough, and `on_limit` is told why.
    """

    def __init__(
        self,
        tree: Supervised,
        sandbox: Sandbox,
        temp_dir: str | None,
        began: float,
        on_end: Callable[[str], object],
        on_limit: Callable[[str], object] | None,
    ) -> None:
        self._tree, self._sandbox, self._on_end = tree, sandbox, on_end
        # In a container the processes are not ours to see.
        self._census = Census(tree.root) if census.SUPPORTED and not sandbox.container else None
        self._on_limit = on_limit if self._census else None
        self._meter = None
        self._counting = asyncio.Lock()
        self._warned = False
        self._tasks: list[asyncio.Task[None]] = []
        # A task each, so that a slow count of files does not hold up the look at memory.
        if sandbox.max_disk:
            folders = disk.counted_folders(sandbox, temp_dir)
            self._meter = disk.DiskMeter(folders, sandbox.max_disk, began)
            pause = partial(_pause_for_disk, self._meter)
            self._tasks.append(asyncio.create_task(self._keep_on(pause, self.look_at_disk)))
        if sandbox.max_memory or sandbox.max_processes:
            self._tasks.append(asyncio.create_task(self._keep_on(_pause, self._look_at_processes)))

    def close(self) -> None:
        self._meter = None
        for task in self._tasks:
            task.cancel()

    async def look_at_disk(self) -> None:
        async with self._counting:  # The last look must not miss what a count under way is about to find.
            if self._meter and self._meter.due():
                self._judge_disk(await anyio.to_thread.run_sync(self._meter.excess, abandon_on_cancel=True))

    def _judge_disk(self, excess: tuple[int, int] | None) -> None:
        warned, self._warned = self._warned, excess is not None
        if excess is None or self._meter is None:
            return
        overrun = Overrun("disk" if excess[1] == self._sandbox.max_disk else "room", *excess)
        members = self._members()
        if self._on_limit and not warned and not _commands_of_cli(members):
            self._on_limit(str(overrun))  # What wrote it is over, unless the next look finds still more.
        else:
            self._stop(overrun, members)

    async def _keep_on(self, pause: Step, look: Step) -> None:
        try:
            while not self._tree.finished.is_set():
                await pause()
                await look()
        except Exception as error:
            self._end(f"The command was stopped, because its limits cannot be checked: {describe(error)}")

    async def _look_at_processes(self) -> None:
        members, sandbox = self._members(), self._sandbox
        threads = sum(one.threads for one in members)
        if sandbox.max_processes and threads > sandbox.max_processes:
            self._stop(Overrun("processes", threads, sandbox.max_processes), members)
        elif sandbox.max_memory and sum(one.resident for one in members) > sandbox.max_memory:
            # That sum has a shared page once for each process. The true one is too slow to take every time.
            # It is taken twice, because shares shift when a process begins or ends in the middle of it.
            used = await _memory(members)
            if used > sandbox.max_memory and await _memory(self._members()) > sandbox.max_memory:
                self._stop(Overrun("memory", used, sandbox.max_memory), self._members())

    def _members(self) -> list[Process]:
        if self._census is None or self._tree.finished.is_set():
            return []
        found = self._census.take()
        # The first one inside a wrapper is the supervisor.
        return found[1:] if self._tree.wrapped else found

    def _stop(self, overrun: Overrun, members: list[Process]) -> None:
        if self._on_limit and (commands := _commands_of_cli(members)):
            self._on_limit(str(overrun))
            _kill(commands)
        else:
            _kill(members)  # at once, since it would go on growing for all of the grace
            self._end(str(overrun))

    def _end(self, why: str) -> None:
        self.close()
        self._tree.terminate()
        self._on_end(why)


async def _pause() -> None:
    await anyio.sleep(INTERVAL)


async def _pause_for_disk(meter: disk.DiskMeter) -> None:
    """A disk with little room could be full by the next look, which would halt every other slot."""
    with anyio.move_on_after(INTERVAL):
        while True:
            await anyio.sleep(min(max(meter.respite(), SHORTEST_RESPITE), INTERVAL))
            if meter.is_filling():
                return


async def _memory(members: list[Process]) -> int:
    return await anyio.to_thread.run_sync(lambda: sum(map(census.memory, members)), abandon_on_cancel=True)


def _commands_of_cli(members: list[Process]) -> list[Process]:
    """A CLI gives each command a session of its own, and keeps its helpers in the one that it leads."""
    cli = min(members, key=lambda one: one.started, default=None)
    return [one for one in members if cli and one.session != cli.session]


def _kill(processes: list[Process]) -> None:
    """All are halted first, so that none sees another die and goes on to its next step."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            with suppress(OSError):
                os.kill(process.pid, number)
