"""The quick way to run an unsandboxed command on Linux: a process group, and no helper process."""

import asyncio
import fcntl
import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from functools import cache

from treadle._process.command import GRACE, PATIENCE, Command, OnExit, Stdio
from treadle._process.supervisor import living


@cache
def supported() -> bool:
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return False
    return True


class Group:
    def __init__(self, command: Command, stdio: Stdio, on_exit: OnExit) -> None:
        self._on_exit = on_exit
        self._loop = asyncio.get_running_loop()
        with ExitStack() as held:
            tripwire = os.pipe()
            for end in tripwire:
                held.callback(os.close, end)
            self._process = subprocess.Popen(
                command.argv,
                cwd=command.cwd,
                env=command.env,
                stdin=stdio[0],
                stdout=stdio[1],
                stderr=stdio[2],
                start_new_session=True,
            )
            self.pid = self._process.pid
            _arm(tripwire, self.pid)
            self._pidfd = os.pidfd_open(self.pid)
            held.callback(os.close, self._pidfd)
            self._loop.add_reader(self._pidfd, self._exited)
            held.callback(self._loop.remove_reader, self._pidfd)
            self._held = held.pop_all()

    def terminate(self) -> None:
        if self._signal(signal.SIGTERM):
            self._signal(signal.SIGCONT)

    def gone(self, waited: float) -> bool:
        if not self._signal(signal.SIGKILL if waited > GRACE else 0) and self._process.returncode is not None:
            return True
        if waited > PATIENCE:
            return True
        # Where init reaps nothing, as in many containers, a group of zombies still takes signals.
        return self._process.returncode is not None and all(group != self.pid for _, _, group in living())

    def close(self) -> None:
        self._held.close()

    def _exited(self) -> None:
        self._loop.remove_reader(self._pidfd)
        self._on_exit(self._process.wait())

    def _signal(self, number: int) -> bool:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)
            return True
        return False


def _arm(pipe: tuple[int, int], group: int) -> None:
    """Have the kernel kill `group` when this process dies, even by SIGKILL.

    When one end of a pipe closes, the owner of the other gets a signal of our choice. We hold both ends
    and arm both, so it does not matter which the kernel closes first.
    """
    for end in pipe:
        fcntl.fcntl(end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
