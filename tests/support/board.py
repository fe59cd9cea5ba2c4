"""`treadle ui`, run as a user would run it."""

import http.client
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

import anyio

from support.command import TREADLE


class Board:
    def __init__(self, process):
        self.process, self.tokens = process, []
        self._link = self._read_link()
        self.address, self.port = self._link.partition("#")[0], urlsplit(self._link).port
        self._key = None

    def link(self):
        """One that has not been used. The caller must use it, or the board prints no other."""
        link, self._link = self._link or self._read_link(), None
        return link

    def key(self):
        self._key = self._key or self.request("/enter", b"", key=self.link().partition("#")[2]).text
        return self._key

    def request(self, path, body=None, *, key=None, **headers):
        """It is a POST if it has a body. A header that is None is left out."""
        own = {"Origin": self.address.rstrip("/")} if body is not None else {}
        headers = own | ({"Authorization": f"Bearer {key}"} if key else {}) | headers
        headers = {name.replace("_", "-"): value for name, value in headers.items() if value is not None}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            answer = connection.getresponse()
            return SimpleNamespace(status=answer.status, text=answer.read().decode(), headers=answer.headers)

    def command(self, command, **fields):
        return self.request("/api/command", json.dumps({"command": command, **fields}), key=self.key())

    def _read_link(self):
        for line in self.process.stdout:
            if found := re.search(r"http://\S+#(\S+)", line):
                self.tokens.append(found[1])
                return found[0]
        raise AssertionError("the board has stopped")


@contextmanager
def running_board(shop, *options, **env):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*TREADLE, "ui", *options], cwd=shop.repo, env=shop.env | env, **streams
    ) as process:
        try:
            yield Board(process)
        finally:
            process.terminate()


def by_a_person(shop, name, *args, **keywords):
    """Gives a command from another thread, because Playwright has this one's event loop."""
    with ThreadPoolExecutor() as thread:
        return thread.submit(anyio.run, partial(getattr(shop.person, name), *args, **keywords)).result()
