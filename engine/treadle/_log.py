"""The observation log: one JSON object a line."""

import dataclasses
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path, PurePath
from typing import Any

import orjson

FORMAT = 1
MASK = "[redacted]"
TEXT_LIMIT = 4000
_MAX_DEPTH = 60
_RESERVED = frozenset({"at", "plugin", "check"})

Record = dict[str, Any]


class Log:
    def __init__(
        self,
        path: Path,
        time: Callable[[], float],
        listener: Callable[[Record], None] | None,
        make_folders: Callable[[], None] = lambda: None,
    ) -> None:
        self.labels: dict[str, Mapping[str, Any]] = {}
        """By agent id: copied into each record that names the agent."""
        self.on_line: Callable[[str, bytes], None] | None = None
        """Gets each record's name and its line, as written."""
        self._path = path
        self._time = time
        self._listener = listener
        self._secrets: list[str] = []
        self._encoded: list[bytes] = []
        self._patterns: list[re.Pattern[str]] = []
        self._second = -1, ""
        self._warned: set[str] = set()
        self._make_folders = make_folders
        self._fd: int | None = None
        self._open()

    def close(self) -> None:
        if self._fd is not None:
            fd, self._fd = self._fd, None
            os.close(fd)

    def redact(self, secret: str | re.Pattern[str]) -> None:
        if not isinstance(getattr(secret, "pattern", secret), str):
            raise TypeError(f"redact takes text, or a regex compiled from text, not {type(secret).__name__}")
        if isinstance(secret, re.Pattern):
            self._patterns.append(secret)
        elif secret and secret not in self._secrets:
            # The longest goes first, or a secret that holds another would show its remainder.
            self._secrets = sorted([*self._secrets, secret], key=len, reverse=True)
            self._encoded.append(orjson.dumps(_strict(secret))[1:-1])

    def mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        for pattern in self._patterns:
            text = pattern.sub(lambda found: MASK if found[0] else "", text)
        return text

    def engine(self, check: str, /, **fields: object) -> None:
        """One of the engine's records, in which long text is cut."""
        self.write("engine", check, {name: self._clean(value, TEXT_LIMIT) for name, value in fields.items()})

    def write(self, plugin: str, check: str, fields: dict[str, Any]) -> None:
        """Never raises."""
        second, millis = divmod(int(self._time() * 1000), 1000)
        if second != self._second[0]:
            self._second = second, f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%S}."
            self._reopen_if_deleted()
        if not _RESERVED.isdisjoint(fields):
            fields = {name + "_" * (name in _RESERVED): value for name, value in fields.items()}
        record = {"at": f"{self._second[1]}{millis:03}Z", "plugin": plugin, "check": check, **fields}
        if self.labels and type(agent := fields.get("agentId")) is str and agent in self.labels:
            record.setdefault("labels", self.labels[agent])
        line = None
        if not self._patterns:
            try:
                line = orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)
            except TypeError:
                line = None
        if line is None or (self._encoded and any(secret in line for secret in self._encoded)):
            record = {
                _strict(name): self._clean(value, None, mask=name not in _RESERVED)
                for name, value in record.items()
            }
            line = orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
        self._append(line)
        if self.on_line is not None:
            self.on_line(str(check), line)
        if self._listener is not None:
            try:
                # orjson would round big integers.
                self._listener(json.loads(line))
            except Exception as error:
                self._warn("a listener to the log failed", error)

    def _open(self) -> None:
        self._make_folders()
        fd = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        self.close()
        self._fd, size = fd, os.fstat(fd).st_size
        self._torn = size > 0 and os.pread(fd, 1, size - 1) != b"\n"

    def _reopen_if_deleted(self) -> None:
        """`git clean` may take the file away under a run, whose records would then go nowhere."""
        try:
            if self._fd is not None and os.fstat(self._fd).st_nlink == 0:
                with suppress(OSError):  # A sandbox may have put an empty folder there, to protect the path.
                    self._path.rmdir()
                self._open()
        except OSError as error:
            self._warn(f"records are being lost, because {self._path} was deleted", error)

    def _append(self, line: bytes) -> None:
        # A line is one write to an O_APPEND file, so that the lines of several processes never mix.
        if self._torn:
            line = b"\n" + line
        try:
            if self._fd is None:
                with self._path.open("ab") as late:
                    late.write(line)
            elif os.write(self._fd, line) < len(line):
                self._torn = True
                raise OSError("only part of a record was written: is the disk full?")
            self._torn = False
        except OSError as error:
            self._warn(f"records are being lost, because {self._path} cannot be written", error)

    def _warn(self, what: str, error: Exception) -> None:
        if what not in self._warned:
            self._warned.add(what)
            # Stderr may be on the same full disk.
            with suppress(OSError):
                print(f"treadle: {what}: {error}", file=sys.stderr)

    def _clean(
        self, value: object, limit: int | None, parents: tuple[int, ...] = (), mask: bool = True
    ) -> Any:
        """`value` as something that orjson takes, masked, and with its text cut to `limit`."""
        try:
            if value is None or isinstance(value, bool | orjson.Fragment):
                return value
            if isinstance(value, str):
                return _cut(self.mask(_strict(value)) if mask else _strict(value), limit)
            if isinstance(value, int):
                digits = int.__repr__(value)
                masked = self.mask(digits)
                return orjson.Fragment(digits) if masked == digits else masked
            if isinstance(value, float):
                return float(value)
            if id(value) in parents or len(parents) > _MAX_DEPTH:
                return "[nested too deeply]"
            parents += (id(value),)
            if isinstance(value, Mapping):
                return {
                    self._clean(str(key), limit): self._clean(item, limit, parents)
                    for key, item in value.items()
                }
            if isinstance(value, list | tuple | set | frozenset):
                return [self._clean(item, limit, parents) for item in value]
            return self._clean(plain(value), limit, parents)
        except Exception:
            return f"[a {_strict(type(value).__name__)} that cannot be shown]"


def plain(value: object) -> object:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return str(value) if isinstance(value, PurePath) else repr(value)


def _strict(text: str) -> str:
    """Lone surrogates have no UTF-8."""
    return str.encode(text, errors="backslashreplace").decode()


def _cut(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[cut {len(text) - 2 * half} characters]\n{text[-half:]}"
