"""The guard's limits on a command's files, memory and processes, and on a slot's disk."""

import os
from dataclasses import replace
from pathlib import Path

from treadle import Sandbox, SetupError, sandbox_abilities

Size = int | str
"""Bytes, or a number with a unit, such as "8 GiB". 0 turns a limit off."""

FILE_SIZE = 16 << 30
DISK = 100 << 30
PROCESSES = 8192
SHARE_OF_MEMORY = 0.8
_LARGEST = 1 << 60


def limited(
    base: Sandbox,
    *,
    contained: bool,
    file_size: Size | None,
    memory: Size | None,
    processes: int | None,
    disk: Size | None,
) -> Sandbox:
    """`base` with these limits. One that is None has its default, where the sandbox can hold to that."""
    base = replace(
        base,
        max_file_size=_size("max_file_size", file_size, FILE_SIZE),
        max_disk=_size("max_disk", disk, DISK),
    )
    if processes is not None and (type(processes) is not int or not 0 <= processes < _LARGEST):
        raise SetupError(f"slot-guard: max_processes must be 0 (off) or more, not {processes!r}")
    if sandbox_abilities(Sandbox(kind="container") if contained else base).limits_processes:
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return replace(
            base,
            max_memory=_size("max_memory", memory, int(installed * SHARE_OF_MEMORY)),
            max_processes=PROCESSES if processes is None else processes or None,
        )
    asked = {
        "max_memory": (_size("max_memory", memory, 0), "--memory"),
        "max_processes": (processes, "--pids-limit"),
    }
    for name, (value, flag) in asked.items():
        if value:
            why = f"create the container with {flag} instead" if contained else "it needs Linux"
            raise SetupError(f"slot-guard: `{name}` cannot be enforced: {why}")
    return base


def metering(sandbox: Sandbox, slot: Path) -> Sandbox:
    """`sandbox`, with `slot` among the folders that `max_disk` counts."""
    return sandbox if slot in sandbox.metered else replace(sandbox, metered=(*sandbox.metered, slot))


def _size(name: str, given: Size | None, default: int) -> int | None:
    if given is None:
        return default or None
    import pydantic  # It is slow to load, and most sessions keep the defaults.

    try:
        size = int(pydantic.TypeAdapter(pydantic.ByteSize).validate_python(given))
    except (ValueError, OverflowError):
        size = -1
    # A small number is a size whose unit was left out.
    least = 100_000 if str(given).strip().isdigit() else 1000
    if isinstance(given, bool) or not (size == 0 or least <= size < _LARGEST):
        raise SetupError(f'slot-guard: {name} is a size with its unit, such as "8 GiB", or 0, not {given!r}')
    return size or None
