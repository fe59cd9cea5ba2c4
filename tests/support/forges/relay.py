"""Stands between Treadle and a forge, so that a test can count requests and meddle with them."""

import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

_OF_ONE_HOP = {"host", "connection", "transfer-encoding", "content-length", "content-encoding"}


@dataclass
class Request:
    method: str
    target: str
    headers: httpx2.Headers
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def is_api(self):
        return self.path.startswith("/api/")

    @property
    def is_write(self):
        is_query = self.path.endswith(("/graphql", "/git-upload-pack"))
        return self.method != "GET" and not is_query


@contextmanager
def serving(answer):
    """Gives the address of a server on loopback. `answer` makes an `httpx2.Response` of a `Request`."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            request = Request(self.command, self.path, httpx2.Headers(self.headers.items()), self._body())
            response = answer(request)
            with suppress(ConnectionError):  # A test may have killed the client.
                self.send_response_only(response.status_code)
                for name, value in response.headers.multi_items():
                    if name not in _OF_ONE_HOP:
                        self.send_header(name, value)
                self.send_header("Content-Length", len(response.content))
                self.end_headers()
                self.wfile.write(response.content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

        def _body(self):
            if self.headers.get("Transfer-Encoding") != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            return body

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@dataclass
class Relay:
    """`meddle(request, forward)` gives the answer. `seen` has each request with its answer's status."""

    forward: object
    meddle: object = None
    seen: list = field(default_factory=list)

    def __call__(self, request):
        response = self.meddle(request, self.forward) if self.meddle else self.forward(request)
        self.seen.append((request, response.status_code))
        return response


def forwarding_to(client):
    def forward(request):
        headers = {name: value for name, value in request.headers.items() if name not in _OF_ONE_HOP}
        if "content-encoding" in request.headers:
            headers["content-encoding"] = request.headers["content-encoding"]
        return client.request(request.method, request.target, headers=headers, content=request.body)

    return forward
