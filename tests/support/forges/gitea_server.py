"""A real Gitea on loopback, with an owner, a bot, a writer and a stranger."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from support import need

PEOPLE = ("bot", "writer", "stranger")
_PASSWORD = "dummy-password-1"
_DOCUMENTED_SCOPES = ["write:repository", "write:issue", "read:user", "read:organization"]
_SETTINGS = """
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[log]
LEVEL = Warn
"""


@contextmanager
def running_gitea():
    """Gives its address, and each user's token."""
    with tempfile.TemporaryDirectory(prefix="gitea-") as name:
        folder = Path(name)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, port=port))
        # It refuses to run as root, and another user may not be able to reach the checkout.
        program, user = folder / "gitea", "nobody" if os.geteuid() == 0 else None
        shutil.copy(need("gitea"), program)
        for path in (folder, folder / "app.ini") if user else ():
            shutil.chown(path, user)
        gitea = [program, "-c", folder / "app.ini", "-w", folder]
        options = {"cwd": folder, "user": user, "env": {"PATH": os.defpath, "HOME": name, "USER": "gitea"}}
        subprocess.run([*gitea, "migrate"], check=True, capture_output=True, **options)
        account = ["--username", "owner", "--password", _PASSWORD, "--email", "owner@example.invalid"]
        subprocess.run(
            [*gitea, "admin", "user", "create", "--admin", *account],
            check=True,
            capture_output=True,
            **options,
        )
        with (folder / "output").open("w") as output:
            server = subprocess.Popen([*gitea, "web"], stdout=output, stderr=output, **options)
        try:
            url = f"http://127.0.0.1:{port}"
            with httpx2.Client(base_url=url, trust_env=False, timeout=120) as client:
                while not _is_up(client):
                    assert server.poll() is None, (folder / "output").read_text()
                    time.sleep(0.1)
                tokens = _make_users(client)
            yield url, tokens
        finally:
            server.kill()
            server.wait()


def _is_up(client):
    with suppress(httpx2.TransportError):
        return client.get("/api/healthz").is_success
    return False


def _make_users(client):
    for name in PEOPLE:
        account = {"username": name, "password": _PASSWORD, "email": f"{name}@example.invalid"}
        account["must_change_password"] = False
        client.post("/api/v1/admin/users", json=account, auth=("owner", _PASSWORD)).raise_for_status()
    tokens = {}
    for name in ("owner", *PEOPLE):
        wanted = {"name": "tests", "scopes": _DOCUMENTED_SCOPES if name == "bot" else ["all"]}
        made = client.post(f"/api/v1/users/{name}/tokens", json=wanted, auth=(name, _PASSWORD))
        tokens[name] = made.raise_for_status().json()["sha1"]
    return tokens
