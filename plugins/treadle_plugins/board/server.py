"""Runs the board: its socket, its link on the terminal, the browser, and its end."""

import os
import signal
import socket
import stat
import sys
import threading
import webbrowser
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import anyio
import uvicorn

from treadle import SetupError
from treadle_plugins import checkout_for, operator_session
from treadle_plugins.board.access import Keys
from treadle_plugins.board.app import application
from treadle_plugins.board.log_index import LogIndex
from treadle_plugins.board.pages import Pages

HOST = "127.0.0.1"


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """uvicorn would raise each signal again as it ends, before the session has closed."""
        return nullcontext()


async def serve(port: int, opens_browser: bool) -> None:
    if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
        raise SetupError(
            "the output goes to a file, where an agent could read the board's link. "
            "Run `treadle ui` in a terminal, or with its output in a pipe."
        )
    checkout = checkout_for(Path.cwd())
    with _listen(port) as listener, anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        address = f"http://{HOST}:{listener.getsockname()[1]}/"

        def offer_next(token: str) -> None:
            with suppress(OSError):  # The reader of a pipe may have left with the first link.
                os.write(sys.stdout.fileno(), f"A browser came in. For another: {address}#{token}\n".encode())

        async with operator_session(checkout) as commands, anyio.create_task_group() as group:
            keys, log = Keys(offer_next), LogIndex(checkout / ".treadle" / "log.jsonl")
            app = application(Pages(checkout, commands, log), keys)
            config = uvicorn.Config(
                app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=5
            )
            server = _Server(config)

            async def stop_on_signal() -> None:
                async for _ in signals:
                    server.should_exit = True

            group.start_soon(stop_on_signal)
            group.start_soon(log.follow)
            print(f"The board is at {address}#{keys.token}")
            print("The link works once. Open it, or paste it into the page. Ctrl-C stops.", flush=True)
            if opens_browser:
                # The browser gets no token, because any process can read another's arguments.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            await server.serve([listener])
            group.cancel_scope.cancel()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise SetupError(f"cannot listen on {HOST}:{port}: {cause}. Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
