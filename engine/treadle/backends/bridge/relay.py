"""A program: joins its stdin and stdout to the bridge's unix socket. It needs the standard library alone."""

import os
import socket
import sys
import threading


def main() -> None:
    with socket.socket(socket.AF_UNIX) as bridge:
        bridge.connect(sys.argv[1])
        bridge.sendall(os.environb[b"TREADLE_BRIDGE_TOKEN"] + b"\n")

        def upstream() -> None:
            while data := os.read(0, 1 << 16):
                bridge.sendall(data)
            bridge.shutdown(socket.SHUT_WR)

        threading.Thread(target=upstream, daemon=True).start()
        while data := bridge.recv(1 << 16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
