"""otel-tui, a real OTLP receiver that is built on the OpenTelemetry Collector, on a terminal of its own."""

import os
import pty
import socket
import subprocess
import termios
import threading
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

from support import need
from support.command import environment


def _free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


@contextmanager
def otel_tui(folder):
    """Gives its `address`, `is_listening()`, and in `screen` all that it has drawn."""
    program, (http, grpc) = need("otel-tui"), _free_ports(2)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, 250))
    screen = bytearray()

    def watch():
        with suppress(OSError):  # That is how a terminal ends.
            while drawn := os.read(ours, 1 << 16):
                screen.extend(drawn)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", http)) == 0

    argv = [program, "--host=127.0.0.1", f"--http={http}", f"--grpc={grpc}", "--disable-internal-metrics"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = environment(folder, TERM="xterm")
    with subprocess.Popen(["setsid", "--ctty", *argv], cwd=folder, env=env, **streams) as child:
        os.close(theirs)
        (watcher := threading.Thread(target=watch)).start()
        try:
            yield SimpleNamespace(address=f"127.0.0.1:{http}", screen=screen, is_listening=is_listening)
        finally:
            child.kill()
            watcher.join()
            os.close(ours)
