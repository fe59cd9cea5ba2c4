"""A network namespace that has only a loopback. The engine's descriptors keep it alive, with no process."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Collection, Sequence
from io import FileIO
from pathlib import Path
from typing import ClassVar

import anyio

from treadle._errors import ProcessError, describe

# The proxy is not on 127.0.0.1, so that every port there is free for a server or a port of the host.
PROXY = "127.0.0.2:3128"
_PROXY_SETTINGS = {
    **dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://{PROXY}"),
    "no_proxy": "localhost,127.0.0.1,0.0.0.0,::1",
}
ENVIRON = {
    **_PROXY_SETTINGS,
    **{name.upper(): value for name, value in _PROXY_SETTINGS.items()},
    "NODE_USE_ENV_PROXY": "1",
    **dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), f"http://{PROXY}"),  # Yarn reads no others.
}
"""What tells a program inside about the way out."""
MAX_PORTS = 200
"""One message carries at most 253 descriptors."""
HELPER_TIMEOUT = 60


class Namespace:
    """Owns the namespace, and the engine's listening sockets in it, which are the only ways out."""

    _open: ClassVar[set["Namespace"]] = set()

    def __init__(self, ports: Sequence[int], fds: Sequence[int]) -> None:
        self.proxy, *listeners = (socket.socket(fileno=fd) for fd in fds[: len(ports) + 1])
        self.listeners = dict(zip(ports, listeners, strict=True))
        self._unix_sockets, self._traffic, *self._namespaces = map(FileIO, fds[len(ports) + 1 :])
        self._traffic_at_first = _reread(self._traffic)
        self._open.add(self)

    @classmethod
    def unix_socket_tables(cls) -> list[bytes]:
        """/proc/net/unix as each open namespace sees it. The engine's own table lacks their sockets."""
        return [_reread(namespace._unix_sockets) for namespace in list(cls._open)]

    @property
    def unused(self) -> bool:
        """Whether no packet has ever crossed its loopback, which makes it as good as a new one."""
        return _reread(self._traffic) == self._traffic_at_first

    @property
    def fds(self) -> list[int]:
        """The namespaces to enter, in order."""
        return [file.fileno() for file in self._namespaces]

    def entrance(self) -> list[str]:
        """The start of a command line that runs inside."""
        program = shutil.which("nsenter")
        if program is None:
            raise ProcessError("nsenter, from util-linux, is not installed")
        *user, net = (f"/proc/{os.getpid()}/fd/{fd}" for fd in self.fds)
        as_user = [f"--user={user[0]}", "--preserve-credentials"] if user else []
        return [program, *as_user, f"--net={net}", "--"]

    def close(self) -> None:
        self._open.discard(self)
        for listener in (self.proxy, *self.listeners.values()):
            listener.close()
        for file in (self._unix_sockets, self._traffic, *self._namespaces):
            file.close()


def _reread(table: FileIO) -> bytes:
    table.seek(0)
    return table.readall()


class NamespaceMaker:
    """Owns the process of `namespace_helper.py`, from its first use. Its calls raise `ProcessError`."""

    def __init__(self) -> None:
        self._helper: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def make(self, ports: Collection[int] = ()) -> Namespace:
        """A new one, with listeners for the proxy and on these ports."""
        if len(ports) > MAX_PORTS:
            raise ProcessError(f"a network list can have at most {MAX_PORTS} ports of localhost")
        return Namespace(list(ports), await self._ask([PROXY, *(f"127.0.0.1:{port}" for port in ports)], []))

    async def listen(self, namespace: Namespace, ports: Sequence[int]) -> list[socket.socket]:
        """More listeners in a namespace, which the caller closes."""
        fds = await self._ask([f"127.0.0.1:{port}" for port in ports], namespace.fds)
        return [socket.socket(fileno=fd) for fd in fds]

    def close(self) -> None:
        if self._helper is not None:
            process, requests = self._helper
            self._helper = None
            requests.close()
            process.kill()
            process.wait()

    async def _ask(self, addresses: Sequence[str], namespaces: Sequence[int]) -> list[int]:
        try:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with ours, anyio.fail_after(HELPER_TIMEOUT):
                with theirs:
                    request = " ".join(addresses).encode()
                    socket.send_fds(self._requests(), [request], [theirs.fileno(), *namespaces])
                await anyio.wait_readable(ours)
                said, fds, flags, _ = socket.recv_fds(ours, 4096, len(addresses) + 4)
        except OSError as error:
            raise ProcessError(f"cannot set up a private network: {describe(error)}") from None
        cut_short = flags & socket.MSG_CTRUNC
        if cut_short or not fds:
            for fd in fds:
                os.close(fd)
            why = "too many open files" if cut_short else said.decode() or "its helper died"
            raise ProcessError(f"cannot set up a private network: {why}")
        for fd in fds:
            os.set_inheritable(fd, False)
        return fds

    def _requests(self) -> socket.socket:
        if self._helper is None or self._helper[0].poll() is not None:
            self.close()
            program = Path(__file__).with_name("namespace_helper.py")
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                process = subprocess.Popen(
                    [os.path.realpath(sys.executable), "-IS", program],
                    cwd="/",
                    env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                )
            self._helper = process, ours
        return self._helper[1]
