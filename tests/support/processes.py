"""Real sandboxes and containers for tests, and a way to tell whether a process is still there."""

import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path

import pytest

from support import need

NOBODY = 65534


class Sleeper:
    """A `sleep` command like no other, so that it can be found in any pid namespace."""

    def __init__(self):
        self.seconds = f"170.{secrets.randbelow(10**12):012}"

    def __str__(self):
        return f"sleep {self.seconds}"

    def count(self):
        found = 0
        for file in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                found += (file / "cmdline").read_bytes() == f"sleep\0{self.seconds}\0".encode()
        return found


def as_user(user, folder):
    """The Python and the keywords of `subprocess.run` for "root" or an "ordinary" user, who gets `folder`."""
    if user == "root" and os.geteuid():
        pytest.skip("the tests do not run as root")
    if user == "root" or os.geteuid():
        return sys.executable, {}
    os.chown(folder, NOBODY, NOBODY)
    # Root's own Python may be out of another user's reach.
    python = need(f"/usr/bin/python{sys.version_info.major}.{sys.version_info.minor}")
    return python, {"user": NOBODY, "group": NOBODY, "extra_groups": []}


def within_reach(path, top, identity):
    """`path`, or a copy of it if that user cannot read it, as with a checkout in root's home."""
    if subprocess.run(["test", "-r", path], **identity).returncode:
        return shutil.copytree(path, top / "copies" / path.relative_to("/"), dirs_exist_ok=True)
    return path


def run_as(user, top, module, *args):
    """What a module prints as JSON, when that user runs it on the folder `top`."""
    python, identity = as_user(user, top)
    ours = [p for p in map(Path, sys.path) if p.is_dir() and not p.is_relative_to(sys.base_prefix)]
    imports = os.pathsep.join(str(within_reach(path, top, identity)) for path in ours)
    (top / "bin").mkdir()
    (top / "bin/pytest").write_text(
        f'#!/bin/sh\nPYTHONPATH={shlex.quote(imports)} exec {shlex.quote(python)} -m pytest "$@"\n'
    )
    (top / "bin/pytest").chmod(0o755)
    env = {"PATH": f"{top}/bin:{os.defpath}", "HOME": str(top), "PYTHONPATH": imports}
    argv = [python, "-m", module, *args, top]
    done = subprocess.run(argv, cwd=top, env=env, capture_output=True, text=True, **identity)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def podman(*args, input=None):
    done = subprocess.run([need("podman"), *map(str, args)], input=input, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@contextmanager
def running_container(*volumes):
    """The name of a podman container that has the host's /usr, its network, and `volumes` (HOST:INSIDE)."""
    need("runc")
    name = f"treadle-test-{secrets.token_hex(6)}"
    podman("import", "-", name, input=_empty_image(name))
    try:
        podman(
            *("--runtime", "runc", "run", "--detach", "--name", name, "--pull", "never", "--network", "host"),
            *("--ulimit", "nofile=4096:4096", "--ulimit", "nproc=4096:4096"),
            *(f"--volume={volume}" for volume in ("/usr:/usr:ro", *volumes)),
            *(f"localhost/{name}", "sleep", "1800"),
        )
        yield name
    finally:
        podman("rm", "--force", "--ignore", "--time", "0", name)
        podman("rmi", f"localhost/{name}")


def _empty_image(name):
    image = BytesIO()
    with tarfile.open(fileobj=image, mode="w") as tar:
        # Its own name makes the image unlike that of any test beside this one.
        for folder in ("usr", "etc", "root", "tmp", name):
            entry = tarfile.TarInfo(folder)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o1777 if folder == "tmp" else 0o755
            tar.addfile(entry)
        for link in ("bin", "sbin", "lib", "lib64"):
            entry = tarfile.TarInfo(link)
            entry.type, entry.linkname = tarfile.SYMTYPE, f"usr/{link}"
            tar.addfile(entry)
    return image.getvalue()


CLI_INSIDE = "/opt/claude/claude"


def claude_volume():
    """Mounts the CLI that comes with the SDK at `CLI_INSIDE`."""
    return f"{Path(find_spec('claude_agent_sdk').origin).with_name('_bundled')}:/opt/claude:ro"
