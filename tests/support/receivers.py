"""A server on loopback that stands where a webhook or a collector would."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

HANG = object()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = server.answers.pop(0) if server.answers else server.otherwise
        server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body, status=status)
        )
        if status is HANG:
            server.closing.wait()
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *args):
        pass


class _Receiver(ThreadingHTTPServer):
    @property
    def messages(self):
        """The JSON of each request that it took."""
        return [json.loads(request.body) for request in self.requests if request.status == 200]

    @property
    def notices(self):
        return [notice for message in self.messages for notice in message["notices"]]


@contextmanager
def receiver():
    """It answers with each status in its `answers`, and then with `otherwise`."""
    with _Receiver(("127.0.0.1", 0), _Handler) as server:
        server.answers, server.otherwise, server.requests, server.closing = [], 200, [], threading.Event()
        server.address = f"127.0.0.1:{server.server_address[1]}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()


@contextmanager
def closed_port():
    """An address that is ours, and refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
