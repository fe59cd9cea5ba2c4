"""A real PostgreSQL server, in a folder of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import need


class Server:
    def __init__(self, folder):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        self.programs = (debian[-1] if debian else Path(need("pg_ctl"))).parent
        self._folder = folder
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"postgresql://treadle@127.0.0.1:{self._port}/postgres"
        self.control("init", options="-U treadle -A trust -E UTF8 --no-locale --no-sync")

    def control(self, *args, options=None):
        options = options or f"-p {self._port} -h 127.0.0.1 -k '' -F"
        argv = [self.programs / "pg_ctl", *args, "-s", "-D", "data", "-l", "log", "-o", options]
        subprocess.run(argv, cwd=self._folder, user=self._user, env={"PATH": os.defpath}, check=True)


@contextmanager
def running_server():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder)
        server.control("start")
        try:
            yield server
        finally:
            server.control("stop", "-m", "immediate")
