"""The environment of a CLI that talks to a script."""

import os

from treadle.backends.protocol import Host

DUMMY_KEY = "treadle-scripted-model"


def scripted_environ(host: Host) -> dict[str, str]:
    """Built from nothing, so that no login or setting of the person's can reach the CLI.

    Lay the stub's address and `DUMMY_KEY` over it, never under: the session may have set real ones.
    """
    home = host.home / "home"
    home.mkdir(exist_ok=True)
    return {
        "PATH": host.environ().get("PATH", os.defpath),
        "LANG": "C.UTF-8",
        "TMPDIR": str(host.agent.temp_dir),
        **host.environ(inherit=False),
        "HOME": str(home),
        "NO_PROXY": "127.0.0.1",
    }
