"""Rebuilds the states that commit 52ed918 wrote. tests/data/format-1/record.py describes each."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import psycopg

from support.factory import Shop

DATA = Path(__file__).parent.parent / "data" / "format-1"
TASK_LIST = DATA / "tasks.md"
STATES = ("at-rest", "mid-attempt", "mid-review", "mid-landing", "mid-notice")


def restore(name, root, postgres=None):
    """The state `name` under `root`: on SQLite, or in the empty server `postgres` with `root/remote.git`."""
    shop = Shop(root)
    shutil.rmtree(shop.repo)
    folder = folder_of(name, postgres)
    disk = json.loads(_filled(folder / "disk.json", shop))
    for path, stream in disk["repositories"].items():
        _git(shop, "init", "--quiet", "--bare", "--template=", root / path)
        _git(shop, "--git-dir", root / path, "fast-import", "--quiet", lines=stream)
    for path, lines in disk["files"].items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("\n".join(lines))
    for path in disk["executables"]:
        (root / path).chmod(0o755)
    for path, entries in disk["indexes"].items():
        _git(shop, "-C", shop.repo, "update-index", "--index-info", lines=entries, GIT_INDEX_FILE=root / path)

    sql = (DATA / f"schema.{kind_of(postgres)}.sql").read_text() + _filled(folder / "rows.sql", shop)
    if postgres:
        with psycopg.connect(postgres.url) as database:
            database.execute(sql)
    else:
        with closing(sqlite3.connect(shop.state / "factory.sqlite")) as database:
            database.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {sql} COMMIT;")
    configure(shop, postgres)
    return shop


def old_status(name, shop, postgres=None):
    """What 52ed918's own `treadle status --json` printed for the state."""
    return json.loads(_filled(folder_of(name, postgres) / "status.json", shop))


def configure(shop, postgres):
    shop.configure(**({"database": postgres.url, "remote": "origin"} if postgres else {}))


def kind_of(postgres):
    return "postgresql" if postgres else "sqlite"


def folder_of(name, postgres):
    return DATA / f"{name}.{kind_of(postgres)}"


def placeholders(shop):
    """What the data has in place of each thing that depends on the machine."""
    return {
        "@HOST@:@ROOT@": f"{socket.gethostname()}:{shop.root}",
        "@ROOT@": str(shop.root),
        # This is how 52ed918 named the folder of a checkout's slots.
        "@SLOTS@": sha256(os.fsencode(shop.state)).hexdigest()[:12],
    }


def _filled(path, shop):
    text = path.read_text()
    for placeholder, value in placeholders(shop).items():
        text = text.replace(placeholder, value)
    return text


def _git(shop, *args, lines=(), **env):
    subprocess.run(["git", *args], input="\n".join(lines), text=True, env=shop.env | env, check=True)
