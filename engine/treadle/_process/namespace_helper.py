"""A program that makes and enters network namespaces, and hands descriptors from there to the engine.

Each request on its stdin is a list of ADDRESS:PORT, with a socket for the answer and the namespaces to enter,
if any. The answer is a listener for each address and then, for a new namespace, its tables `unix` and `dev`
and the namespaces themselves. An answer with no descriptors says what went wrong.

A forked child serves each request, which the engine cannot do itself, as it has threads. The program ends
when its stdin does. It runs under `python -IS`, and imports nothing of Treadle's.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def libc(function: str, *args: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*args) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), function)


def unshare() -> list[str]:
    """Returns the namespaces that it made, in the order in which to enter them."""
    try:
        libc("unshare", CLONE_NEWNET)
    except PermissionError:
        uid, gid = os.geteuid(), os.getegid()
        libc("unshare", CLONE_NEWUSER | CLONE_NEWNET)
        identity = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
        for name, text in identity.items():
            os.write(os.open(f"/proc/self/{name}", os.O_WRONLY), text.encode())
        return ["ns/user", "ns/net"]
    return ["ns/net"]


def listen(address: str) -> int:
    host, _, port = address.partition(":")
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, int(port)))
    except OSError as error:
        raise OSError(error.errno, error.strerror, address) from None
    listener.listen(socket.SOMAXCONN)
    return listener.detach()


def descriptors(addresses: list[str], namespaces: list[int]) -> list[int]:
    files = []
    for namespace in namespaces:
        libc("setns", namespace, 0)
    if not namespaces:
        files = ["net/unix", "net/dev", *unshare()]
        fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    return [*map(listen, addresses), *(os.open(f"/proc/self/{name}", os.O_RDONLY) for name in files)]


def answer(request: bytes, reply: int, *namespaces: int) -> None:
    line = socket.socket(fileno=reply)
    try:
        socket.send_fds(line, [b"done"], descriptors(request.decode().split(), list(namespaces)))
    except OSError as error:
        line.send(f"{error.filename or 'lo'}: {error.strerror}".encode())


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the children.
    requests = socket.socket(fileno=0)
    while True:
        request, fds, _, _ = socket.recv_fds(requests, 1 << 16, 3)
        if not request:
            return
        if not os.fork():
            try:
                answer(request, *fds)
            finally:
                os._exit(0)
        for fd in fds:
            os.close(fd)


if __name__ == "__main__":
    main()
