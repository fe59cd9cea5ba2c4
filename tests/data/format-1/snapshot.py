"""Stores a shop as text, with the placeholders of `support.format1` for all that names the machine.

schema.DATABASE.sql         Treadle's tables and those of DBOS, which are the same in every state
STATE.DATABASE/rows.sql     their rows
STATE.DATABASE/status.json  what `treadle status --json` printed
STATE.DATABASE/disk.json    the checkout, the remote and the slots, as lists of lines: each repository's
                            `git fast-export`, each index's entries, and the other files
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, nullcontext
from pathlib import Path

from support.format1 import DATA, kind_of, placeholders, restore
from support.postgres import running_server

# These are stored in another form, or are git's own samples, or are written by `Shop.configure`.
# Reflogs are left out because those of a clone name the user and the host.
LEFT_OUT = re.compile(
    r"\.git/(objects/(?!info/alternates)|refs/(?!.*/HEAD)|packed-refs|logs/|hooks/|description)"
    r"|factory\.sqlite|treadle\.toml"
)


def store(shop, postgres, folder):
    schema, rows = _dump_postgresql(postgres) if postgres else _dump_sqlite(shop)
    shared = DATA / f"schema.{kind_of(postgres)}.sql"
    assert not shared.exists() or shared.read_text() == schema
    shared.write_text(schema)
    folder.mkdir(exist_ok=True)
    texts = {"rows.sql": rows, "status.json": _json(shop.status()), "disk.json": _json(_read_disk(shop))}
    for name, text in texts.items():
        for placeholder, value in placeholders(shop).items():
            text = text.replace(value, placeholder)
        for path in (shop.root.name, DATA.parents[2], shop.executable.parents[2], sys.prefix):
            assert str(path) not in text, f"{name} names {path}"
        (folder / name).write_text(text)


def check_restore(name, shop, postgres):
    """A restored state must have the same refs, commit ids and changed files as the original."""
    with tempfile.TemporaryDirectory() as root, running_server() if postgres else nullcontext() as server:
        restored, original = _git_state(restore(name, Path(root).resolve(), server)), _git_state(shop)
    assert restored == original, f"{restored}\n{original}"


def _git_state(shop):
    refs = [shop.git("for-each-ref", cwd=path) for path in _repositories(shop)]
    checkouts = [path.parent for path in _repositories(shop) if path.name == ".git"]
    return refs, [shop.git("status", "--porcelain", "--branch", cwd=path) for path in checkouts]


def _repositories(shop):
    return sorted(shop.root.rglob("*.git"))


def _read_disk(shop):
    disk = {"repositories": {}, "indexes": {}, "executables": [], "files": {}}
    for path in _repositories(shop):
        stream = shop.git("--git-dir", path, "fast-export", "--all")
        disk["repositories"][str(path.relative_to(shop.root))] = f"{stream}\n".split("\n")
    for path in sorted(
        path for top in ("repo", "remote.git", "slots") for path in (shop.root / top).rglob("*")
    ):
        name = str(path.relative_to(shop.root))
        if path.is_dir() or LEFT_OUT.search(name):
            continue
        if path.name == "index":
            env = shop.env | {"GIT_INDEX_FILE": path}
            entries = subprocess.check_output(
                ["git", "ls-files", "--stage"], cwd=shop.repo, env=env, text=True
            )
            disk["indexes"][name] = entries.splitlines()
        else:
            disk["files"][name] = path.read_text().split("\n")
            if os.access(path, os.X_OK):
                disk["executables"].append(name)
    return disk


def _dump_sqlite(shop):
    with closing(sqlite3.connect(shop.state / "factory.sqlite")) as database:
        _begin, *statements, _commit = (f"{statement}\n" for statement in database.iterdump())
    schema = [statement for statement in statements if statement.startswith("CREATE")]
    # SQLAlchemy makes a table's indexes in no fixed order.
    schema.sort(key=lambda statement: (not statement.startswith("CREATE TABLE"), statement))
    return "".join(schema), "".join(statement for statement in statements if statement not in schema)


def _dump_postgresql(server):
    def dump(*options):
        argv = [server.programs / "pg_dump", "--no-owner", "--no-privileges", *options, server.url]
        text = subprocess.check_output(argv, env={"PATH": os.defpath}, text=True)
        # Comments go, and so do the commands that only psql knows.
        return re.sub(r"^(--|-- .*|\\(un)?restrict .*)\n+", "", text, flags=re.MULTILINE)

    return dump("--schema-only"), dump("--data-only", "--column-inserts")


def _json(value):
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"
