"""The engine's side of `supervisor.py`."""

import asyncio
import marshal
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from treadle._process import supervisor
from treadle._process.command import GRACE, PATIENCE, Command, OnExit, Stdio
from treadle._process.sandboxes.protocol import Confinement

# The supervisor comes over its socket, ahead of its orders. To compile it would take a fifth of its start.
_BOOT = """# Treadle's supervisor
import marshal, sys
with open(int(sys.argv[1]), "rb", buffering=0, closefd=False) as socket:
    size = int(socket.readline())
    code = b""
    while len(code) < size:
        code += socket.read(size - len(code)) or sys.exit(1)
exec(marshal.loads(code))
"""


@cache
def _compiled() -> bytes:
    code = marshal.dumps(compile(Path(supervisor.__file__).read_bytes(), supervisor.__file__, "exec"))
    return b"%d\n%s" % (len(code), code)


def _places(command: Command) -> list[bytes]:
    """Where its program may be. Only the supervisor can look, because a sandbox shows other files."""
    name = os.fspath(command.argv[0])
    folders = [""] if "/" in name else os.get_exec_path(command.env)
    return [os.fsencode(os.path.join(folder, name)) for folder in folders]  # noqa: PTH118 (pathlib drops "./")


class Supervised:
    def __init__(self, confinement: Confinement, stdio: Stdio, on_exit: OnExit) -> None:
        command, wrapper, ruleset = confinement.command, confinement.wrapper, confinement.ruleset
        self._orders = marshal.dumps(
            {
                "argv": [os.fsencode(word) for word in command.argv],
                "places": _places(command),
                "cwd": os.fsencode(command.cwd.absolute()),
                "env": {os.fsencode(name): os.fsencode(value) for name, value in command.env.items()},
                "merged": command.merged,
                "ruleset": ruleset,
                "own_mounts": list(confinement.own_mounts),
                "rlimits": dict(confinement.rlimits),
                "sweep": list(confinement.sweep),
                "grace": GRACE,
                "patience": PATIENCE,
            }
        )
        self._on_exit = on_exit
        self.wrapped = bool(wrapper)
        self._unread = b""
        self._settled = asyncio.Event()
        self.finished = asyncio.Event()
        self.reports: dict[str, str] = {}
        self._line, theirs = socket.socketpair()
        python = [os.path.realpath(sys.executable), "-ISc", _BOOT, str(theirs.fileno())]
        try:
            self._process = subprocess.Popen(
                [*wrapper, *python],
                cwd="/",
                # The command's variables, such as LD_PRELOAD, must not act before the sandbox does.
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                stdin=stdio[0],
                stdout=stdio[1],
                stderr=stdio[2],
                pass_fds=[theirs.fileno(), *([] if ruleset is None else [ruleset])],
                start_new_session=True,
            )
        except BaseException:
            self._line.close()
            raise
        finally:
            theirs.close()
        self.pid = self.root = self._process.pid
        """`root` stays the supervisor's, or its wrapper's."""
        self._line.setblocking(False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._line, self._listen)

    async def launch(self) -> bool:
        """Returns whether the command runs."""
        with suppress(ConnectionError):
            await self._loop.sock_sendall(self._line, _compiled() + self._orders)
        await self._settled.wait()
        return "started" in self.reports

    def terminate(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def gone(self, waited: float) -> bool:
        if waited > PATIENCE * 2:
            self._process.kill()
            return True
        return self._process.poll() is not None and self.finished.is_set()

    def close(self) -> None:
        self._loop.remove_reader(self._line)
        self._line.close()

    def _listen(self) -> None:
        try:
            data = self._line.recv(4096)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            word, _, detail = line.decode().partition(" ")
            self.reports[word] = detail
            if word == "started" and not self.wrapped:  # in a pid namespace, its number means nothing to us
                self.pid = int(detail)
            elif word == "exited":
                self._on_exit(int(detail))
            self._settled.set()
        if not data:
            self._hung_up()

    def _hung_up(self) -> None:
        self.finished.set()
        self._loop.remove_reader(self._line)
        self._settled.set()
        if "exited" not in self.reports:
            if "started" in self.reports:  # something killed the supervisor, so its work falls to us
                with suppress(OSError):
                    os.killpg(self.pid, signal.SIGKILL)
            self._on_exit(-signal.SIGKILL)
