"""A sandbox as a bubblewrap command line."""

import os
import re
import shutil
import stat
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from treadle._errors import ProcessError
from treadle._events.sandbox import Sandbox, nearest, real
from treadle._process.command import Command
from treadle._process.limits import kernel
from treadle._process.namespace import ENVIRON, Namespace
from treadle._process.sandboxes import landlock, placeholders
from treadle._process.sandboxes.paths import Paths, resolve
from treadle._process.sandboxes.protocol import (
    BASIC_FIELDS,
    PROCESS_FIELDS,
    READ_ONLY_ERROR,
    Confinement,
    SandboxAbilities,
)

ABILITIES = SandboxAbilities(
    isolates=True,
    confines_writes=True,
    protects=True,
    hides=True,
    hides_in_writable=True,
    limits_network=True,
    limits_processes=True,
    can_mount=True,
)
FIELDS = BASIC_FIELDS | PROCESS_FIELDS | {"network"}
REFUSED_WRITE: re.Pattern[str] | None = re.compile(READ_ONLY_ERROR, re.IGNORECASE)

# The supervisor is process 1 inside: nothing there can kill it, and when it goes, everything goes.
ISOLATION = "--unshare-pid --as-pid-1 --unshare-ipc --die-with-parent --new-session --cap-drop ALL".split()  # noqa: SIM905
SYSTEM = ["--dev", "/dev", "--proc", "/proc"]


def confine(command: Command, sandbox: Sandbox, held: ExitStack) -> Confinement:
    paths = resolve(sandbox)
    placeholders.hold(paths, held)
    argv = wrapper(paths)
    rlimits = kernel.rlimits(sandbox) | kernel.fork_ceiling(sandbox, argv[0])
    confinement = Confinement(command=command, wrapper=argv, rlimits=rlimits)
    if sandbox.hidden and not sandbox.allow_mounts and landlock.can_hide():
        # A mount cannot cover a path that is not there yet, and comes off a file that a rename replaces.
        ruleset = held.enter_context(landlock.ruleset_for_reading(paths))
        confinement = replace(confinement, ruleset=ruleset, own_mounts=SYSTEM[1::2])
    if sandbox.network is None:
        return confinement
    if command.namespace is None:
        raise ProcessError("its sandbox has a network list, and it was given no private network")
    return replace(
        confinement,
        command=replace(command, env={**command.env, **ENVIRON}),
        wrapper=[*command.namespace.entrance(), *argv],
    )


def wrapper(paths: Paths) -> list[str]:
    program = shutil.which("bwrap")
    if program is None:
        raise ProcessError("bubblewrap (bwrap) is not installed")
    writable = paths.writable
    hidden = {path for path in paths.hidden if os.access(path, os.F_OK)}
    # A read-only mount does not stop `connect`, and a daemon behind a socket may write anywhere.
    hidden |= {path for path in _sockets() if not nearest(path, {*writable, Path("/dev")})}
    visible = {path for path in paths.visible if nearest(path, hidden)} - writable - hidden
    rules = hidden | writable | visible
    hidden = {path for path in hidden if nearest(path.parent, rules) not in hidden}
    protected = {path for path in paths.protected if os.access(path, os.F_OK)} - writable - hidden
    rules = writable | protected | hidden | visible
    protected = {path for path in protected if nearest(path.parent, rules) in writable}
    # A mount point cannot be renamed, which would carry a secret to where the next command sees it.
    pinned = {up for path in hidden | protected for up in path.parents if nearest(up, rules) in writable}

    root = Path("/")
    mounts = ["--bind" if root in writable else "--ro-bind", "/", "/", *SYSTEM]
    sealed = []
    for path in sorted((writable | pinned | protected | hidden | visible) - {root}):  # A folder comes first.
        if path in visible and path.is_symlink():
            mounts += ["--symlink", str(path.readlink()), str(path)]
        elif path in visible:
            mounts += ["--ro-bind-try", str(path), str(path)]
        elif path in protected:
            mounts += ["--ro-bind", str(path), str(path)]
        elif path not in hidden:
            mounts += ["--dev-bind" if path.is_relative_to("/dev") else "--bind", str(path), str(path)]
        elif path.is_dir():
            mounts += ["--tmpfs", str(path)]
            sealed += ["--remount-ro", str(path)]
        else:
            mounts += ["--ro-bind", os.devnull, str(path)]
    return [program, *ISOLATION, *mounts, *sealed, "--"]


def _sockets() -> set[Path]:
    """The unix sockets that are bound to a path now."""
    tables = [Path("/proc/net/unix").read_bytes(), *Namespace.unix_socket_tables()]
    rows = (row.split(maxsplit=7) for table in tables for row in table.splitlines())
    found = set()
    for name in {row[7] for row in rows if len(row) == 8 and row[7].startswith(b"/")}:
        path = Path(os.fsdecode(name))
        with suppress(OSError):
            if stat.S_ISSOCK(path.stat().st_mode):
                found.add(real(path))
    # One that was bound through /proc/self/fd names something else here.
    return {path for path in found if not path.is_relative_to("/proc")}
