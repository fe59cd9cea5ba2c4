"""A program: joins its stdin and stdout to the bridge's unix socket. It needs the standard library alone."""

import os
import signal
import socket
import sys
import threading


def main() -> None:
    # It ends with its CLI, and not before: the CLI would report that to its model as a failed call.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as bridge:
        bridge.connect(sys.argv[1])
        bridge.sendall(os.environb[b"TREADLE_BRIDGE_TOKEN"] + b"\n")

        def upstream() -> None:
            while data := os.read(0, 1 << 16):
                bridge.sendall(data)
            bridge.shutdown(socket.SHUT_RDWR)

        threading.Thread(target=upstream, daemon=True).start()
        while data := bridge.recv(1 << 16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
