"""A sandbox as a `docker exec` or `podman exec` command line.

Inside, only `sh`, `grep`, `mkdir` and `sleep` are taken for granted.
"""

import os
import re
import secrets
import shutil
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from treadle._errors import ProcessError
from treadle._events.sandbox import Sandbox
from treadle._process.command import Command
from treadle._process.limits.disk import file_size_limit
from treadle._process.sandboxes.protocol import BASIC_FIELDS, READ_ONLY_ERROR, Confinement, SandboxAbilities

ABILITIES = SandboxAbilities(isolates=True)
FIELDS = BASIC_FIELDS | {"container"}
REFUSED_WRITE: re.Pattern[str] | None = re.compile(READ_ONLY_ERROR, re.IGNORECASE)

READY = b"ready\n"

# Killing the client leaves the process inside running, so each tree is marked, to be found again. The mark
# is the limit on file locks: Linux does not use it, and unlike a variable it survives `env -i`.
# The command waits for a line from the engine, so it never starts after the sweep has looked for it.
ENTER = """
mark=$1 merged=$2 cwd=$3 blocks=$4; shift 4
refuse() { echo "$1" >&2; exit 1; }
ulimit -x "$mark" 2>/dev/null || ulimit -w "$mark"
grep -q "^Max file locks .* $mark " /proc/$$/limits || refuse "its sh cannot set the limit on file locks"
[ -z "$blocks" ] || ulimit -f "$blocks" 2>/dev/null || [ "$(ulimit -f)" -le "$blocks" ] ||
    refuse "its sh cannot set the limit on a file's size"
while [ "$1" != -- ]; do mkdir -p "$1" || exit; shift; done; shift
cd "$cwd" 2>/dev/null || refuse "there is no folder $cwd"
case $1 in
    */*) [ -f "$1" ] && [ -x "$1" ] ;;
    *) command -v "$1" >/dev/null ;;
esac || refuse "there is no program $1"
echo ready
read -r _ || exit
[ -z "$merged" ] || exec 2>&1
exec "$@"
"""

# Given "look", it only says whether anything is left. Else it is given the grace, in tenths of a second.
SWEEP = """
mark=$1 tenths=$2
signal() {
    left=
    for file in $(grep -ls "^Max file locks .* $mark " /proc/[0-9]*/limits); do
        process=${file%/limits}
        grep -qs '^State:.[^Z]' "$process"/task/*/status || continue
        kill -"$1" "${process#/proc/}" 2>/dev/null && left=1
    done
    [ -n "$left" ]
}
[ "$tenths" != look ] || { signal 0 && echo left; exit 0; }
signal TERM || exit 0
signal CONT
while [ $((tenths -= 1)) -ge 0 ] && signal 0; do sleep 0.1; done
while signal KILL; do sleep 0.1; done
"""

CLIENT_SETTINGS = ("HOME", "PATH", "TMPDIR", "XDG_*", "DOCKER_*", "CONTAINER*", "LD_*")
"""Variables that would steer the client itself. They hold no secrets, so they go by value."""


def confine(command: Command, sandbox: Sandbox, held: ExitStack) -> Confinement:
    """The command that runs `command` inside, and the one that ends all that it has started there."""
    container = sandbox.container
    if container is None:
        raise ProcessError("the sandbox names no container")
    client = shutil.which(container.runtime)
    if client is None:
        raise ProcessError(f"{container.runtime} is not installed")
    cwd = sandbox.inside(command.cwd)
    if cwd is None:
        raise ProcessError(f"{command.cwd} is under none of the mounts of the container {container.name!r}")

    env, flags = dict(os.environ), []
    for name, value in command.env.items():
        # The container has an environment of its own: only what was set or named on purpose goes in.
        if value == os.environ.get(name) and name not in (*container.env, *sandbox.pass_env, *sandbox.env):
            continue
        value = _translated(value, sandbox)
        if any(fnmatchcase(name, pattern) for pattern in CLIENT_SETTINGS):
            flags += ["-e", f"{name}={value}"]
        else:
            flags += ["-e", name]
            env[name] = value

    mark = str(10**8 + secrets.randbelow(10**9))
    folders = [str(sandbox.inside(path)) for path in sandbox.writable if not container.mounted(path)]
    blocks = "" if (size := file_size_limit(sandbox)) is None else str(size // 512)
    settings = [mark, "yes" if command.merged else "", str(cwd), blocks, *folders, "--"]
    enter = [client, "exec", "-i", *flags, "--", container.name, "sh", "-c", ENTER, "sh", *settings]
    sweep = [client, "exec", "--", container.name, "sh", "-c", SWEEP, "sh", mark]
    client_command = replace(command, argv=[*enter, *command.argv], cwd=Path("/"), env=env, merged=False)
    return Confinement(command=client_command, sweep=sweep)


def _translated(value: str, sandbox: Sandbox) -> str:
    inside = sandbox.inside(Path(value)) if value.startswith("/") and ":" not in value else None
    return value if inside is None else str(inside)
