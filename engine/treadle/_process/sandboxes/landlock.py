"""A sandbox as a Landlock ruleset. The supervisor applies it to the command, and stays outside."""

import os
import re
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from treadle._errors import ProcessError
from treadle._events.sandbox import Sandbox, real
from treadle._process.command import Command
from treadle._process.limits import kernel
from treadle._process.sandboxes import paths
from treadle._process.sandboxes.protocol import (
    BASIC_FIELDS,
    PROCESS_FIELDS,
    READ_ONLY_ERROR,
    Confinement,
    SandboxAbilities,
)

ABILITIES = SandboxAbilities(isolates=True, confines_writes=True, hides=True, limits_processes=True)
FIELDS = BASIC_FIELDS | PROCESS_FIELDS
# Landlock has no error of its own. ssh's "Permission denied (publickey)" is about something else.
REFUSED_WRITE: re.Pattern[str] | None = re.compile(
    rf"{READ_ONLY_ERROR}|Permission denied(?! \(publickey)|\bEACCES\b", re.IGNORECASE
)

CREATE_RULESET, ADD_RULE = 444, 445
GET_VERSION = PATH_BENEATH = 1

WRITE_FILE, READ_FILE, TRUNCATE, CONNECT = 1 << 1, 1 << 2, 1 << 14, 1 << 16
CHANGE_FOLDER = 0b11_1111_1111 << 4  # remove, make each kind of file, and move between folders
SCOPES = 0b11  # abstract sockets and signals reach only processes of the same sandbox
TRUNCATE_SINCE, SCOPES_SINCE, CONNECT_SINCE = 3, 6, 9

DEVICES = [Path("/dev", name) for name in ("null", "zero", "full", "tty", "ptmx", "pts", "shm")]


def confine(command: Command, sandbox: Sandbox, held: ExitStack) -> Confinement:
    return Confinement(
        command=command, ruleset=held.enter_context(ruleset(sandbox)), rlimits=kernel.rlimits(sandbox)
    )


def version() -> int:
    if sys.platform != "linux":
        raise ProcessError("Landlock needs Linux")
    try:
        return _syscall(CREATE_RULESET, 0, 0, GET_VERSION)
    except OSError as error:
        raise ProcessError(f"this kernel has no Landlock, or it is turned off ({error.strerror})") from None


@contextmanager
def ruleset(sandbox: Sandbox) -> Iterator[int]:
    abi = version()
    if abi < TRUNCATE_SINCE:
        raise ProcessError(f"this kernel's Landlock (ABI {abi}) cannot stop truncation: it takes Linux 6.2")
    # Listing is left free: to allow it in a folder is to allow it in all that lie beneath.
    handled = READ_FILE | WRITE_FILE | TRUNCATE | CHANGE_FOLDER | (CONNECT if abi >= CONNECT_SINCE else 0)
    attributes = struct.pack("QQQ", handled, 0, SCOPES if abi >= SCOPES_SINCE else 0)
    rules = _syscall(CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for path in _all_but(Path("/"), paths.hidden(sandbox)):
            _allow(rules, path, READ_FILE)
        for path in (*map(real, DEVICES), *paths.writable(sandbox)):
            _allow(rules, path, handled)
        yield rules
    finally:
        os.close(rules)


def _all_but(path: Path, hidden: set[Path]) -> Iterator[Path]:
    """Landlock can only allow, so a secret is hidden by allowing each sibling along its path."""
    if path in hidden:
        return
    beneath = {secret for secret in hidden if secret.parts[: len(path.parts)] == path.parts}
    if not beneath or not path.is_dir():
        yield path
        return
    with suppress(OSError):
        for entry in path.iterdir():
            yield from _all_but(entry, beneath)


def _allow(rules: int, path: Path, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)  # a link among the siblings may lead to the secret
    except (FileNotFoundError, PermissionError):
        return
    try:
        if not stat.S_ISDIR(os.fstat(fd).st_mode):
            rights &= ~CHANGE_FOLDER
        _syscall(ADD_RULE, rules, PATH_BENEATH, struct.pack("=Qi", rights, fd), 0)
    finally:
        os.close(fd)


@cache
def _libc() -> Any:
    import ctypes  # It is slow to import, and every engine loads this module.

    return ctypes.CDLL(None, use_errno=True)


def _syscall(*args: int | bytes) -> int:
    import ctypes

    result: int = _libc().syscall(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "Landlock")
    return result
