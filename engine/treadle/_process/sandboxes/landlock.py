"""A sandbox as a Landlock ruleset. The supervisor applies it to the command, and stays outside."""

import errno
import os
import re
import stat
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from treadle._errors import ProcessError
from treadle._events.sandbox import Sandbox, lineage, nearest, real
from treadle._process.command import Command
from treadle._process.limits import kernel
from treadle._process.sandboxes.paths import Paths, resolve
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

WRITE_FILE, READ_FILE, REFER, TRUNCATE, CONNECT = 1 << 1, 1 << 2, 1 << 13, 1 << 14, 1 << 16
CHANGE_FOLDER = 0b11_1111_1111 << 4  # remove, make each kind of file, and move between folders
SCOPES = 0b11  # abstract sockets and signals reach only processes of the same sandbox
REFER_SINCE, TRUNCATE_SINCE, SCOPES_SINCE, CONNECT_SINCE = 2, 3, 6, 9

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
    with _ruleset(resolve(sandbox), handled, SCOPES if abi >= SCOPES_SINCE else 0) as rules:
        for path in DEVICES:
            _allow(rules, real(path), handled)
        yield rules


@cache
def can_hide() -> bool:
    try:
        return version() >= REFER_SINCE
    except ProcessError:
        return False


def ruleset_for_reading(paths: Paths) -> AbstractContextManager[int]:
    """It only hides, and leaves writes to another sandbox. Unless it allows moves, any ruleset stops them."""
    return _ruleset(paths, READ_FILE | REFER, 0)


@contextmanager
def _ruleset(paths: Paths, handled: int, scopes: int) -> Iterator[int]:
    attributes = struct.pack("QQQ", handled, 0, scopes)
    rules = _syscall(CREATE_RULESET, attributes, len(attributes), 0)
    try:
        writable = paths.writable
        # All that is writable can be read, so there is no need to look for secrets inside.
        ways = _ways_to(frozenset(path for path in paths.hidden if not nearest(path, writable)))
        for top in (Path("/"), *paths.visible):
            for name in _all_but(str(top), ways):
                _allow(rules, name, READ_FILE)
        for path in writable:
            _allow(rules, path, handled)
        yield rules
    finally:
        os.close(rules)


@lru_cache(maxsize=64)
def _ways_to(hidden: frozenset[Path]) -> Mapping[str, set[str]]:
    """For each folder above a secret, the names that lead on to one. A secret itself has none."""
    ways: dict[str, set[str]] = {}
    for path in hidden:
        for step in lineage(path)[:-1]:
            ways.setdefault(str(step.parent), set()).add(step.name)
    return ways | {str(path): set() for path in hidden}


def _all_but(top: str, ways: Mapping[str, set[str]]) -> list[str]:
    """Landlock can only allow, so a secret is hidden by allowing each sibling along its path.

    This runs for every command, on text, since pathlib would take several times as long.
    """
    allowed, ahead = [], [top]
    for path in ahead:
        if (names := ways.get(path)) is None or (names and not os.path.isdir(path)):  # noqa: PTH112
            allowed.append(path)
        elif names:
            with suppress(OSError), os.scandir(path) as entries:
                allowed += [
                    entry.path for entry in entries if entry.name not in names and not entry.is_symlink()
                ]
            # That goes for a folder that cannot be listed too, as /home often cannot.
            ahead += [f"{path.rstrip('/')}/{name}" for name in names]
    return allowed


def _allow(rules: int, path: Path | str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)  # a link among the siblings may lead to the secret
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
            raise
        return  # It is gone or out of reach, as a dead network mount is.
    try:
        if rights & CHANGE_FOLDER and not stat.S_ISDIR(os.fstat(fd).st_mode):
            rights &= ~CHANGE_FOLDER
        _syscall(ADD_RULE, rules, PATH_BENEATH, struct.pack("=Qi", rights, fd), 0)
    except OSError as error:
        if error.errno != errno.EBADFD:  # Landlock takes no rule for a namespace's file, and needs none.
            raise
    finally:
        os.close(fd)


@cache
def _libc_syscall() -> Any:
    import ctypes  # It is slow to import, and every engine loads this module.

    # A pointer is as wide as any argument, and ctypes makes one of a number as well as of bytes.
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 5, use_errno=True)(
        ("syscall", ctypes.CDLL(None))
    )


def _syscall(number: int, first: int | bytes, second: int, third: int | bytes, fourth: int = 0) -> int:
    result: int = _libc_syscall()(number, first, second, third, fourth)
    if result < 0:
        import ctypes

        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "Landlock")
    return result
