"""`api.store`: JSON values, kept across runs."""

import json
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from treadle._errors import SetupError

FORMAT = 1


class Database:
    """The stores of all plugins. The file is made on first use."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        if path.exists():
            # A file that cannot be read should stop the start, and not some later hook.
            self._connect()

    def execute(self, query: str, *values: str) -> list[Any]:
        return (self._connection or self._connect()).execute(query, values).fetchall()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        try:
            self._connection = db = sqlite3.connect(self._path, isolation_level=None, timeout=30)
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise sqlite3.DatabaseError(
                    f"it has format {version}, from a newer Treadle. Upgrade to open it."
                )
            if version < FORMAT:
                # Another process may be doing the same at this moment.
                with suppress(sqlite3.OperationalError):
                    db.execute("PRAGMA journal_mode = WAL")
                db.execute("CREATE TABLE IF NOT EXISTS store (plugin, key, value, PRIMARY KEY (plugin, key))")
                db.execute(f"PRAGMA user_version = {FORMAT}")
        except sqlite3.DatabaseError as error:
            self.close()
            raise SetupError(f"cannot open the plugin store {self._path}: {error}") from None
        return db


class Store:
    def __init__(self, database: Database, plugin: str) -> None:
        self._database = database
        self._plugin = plugin

    def get(self, key: str, default: Any = None) -> Any:
        rows = self._database.execute(
            "SELECT value FROM store WHERE plugin = ? AND key = ?", self._plugin, key
        )
        return json.loads(rows[0][0]) if rows else default

    def set(self, key: str, value: Any) -> None:
        """Raises `TypeError` or `ValueError` for what JSON cannot hold, and keeps the old value."""
        text = json.dumps(value, allow_nan=False)
        self._database.execute("INSERT OR REPLACE INTO store VALUES (?, ?, ?)", self._plugin, key, text)

    def delete(self, key: str) -> None:
        self._database.execute("DELETE FROM store WHERE plugin = ? AND key = ?", self._plugin, key)

    def keys(self) -> list[str]:
        rows = self._database.execute("SELECT key FROM store WHERE plugin = ? ORDER BY key", self._plugin)
        return [key for (key,) in rows]
