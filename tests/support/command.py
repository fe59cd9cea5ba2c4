"""The `treadle` command, run as a user would run it."""

import os
import subprocess
import sys

TREADLE = [sys.executable, "-m", "treadle"]


def environment(folder, **more):
    """Built from nothing, with a home and a temp folder of the test's own."""
    for name in ("home", "temp"):
        (folder / name).mkdir(exist_ok=True)
    return {
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "HOME": str(folder / "home"),
        "TMPDIR": str(folder / "temp"),
        **{name: str(value) for name, value in more.items()},
    }


def treadle(folder, *args, **env):
    return subprocess.run(
        [*TREADLE, *map(str, args)],
        cwd=folder,
        env=environment(folder, **env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
