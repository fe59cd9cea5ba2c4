"""The variables that steer a probe, read alike by the command and by the workspace plugin."""

import math
import os
import tempfile
from pathlib import Path

from treadle import SetupError


def read_scale(given: str | float | None) -> float:
    try:
        scale = 0.02 if given in (None, "") else float(given)
    except ValueError:
        scale = math.nan
    if not 0 < scale <= 100:
        raise SetupError(f"the scale must be a number above 0 and at most 100, not {given!r}")
    return scale


def read_run_folder(given: str | None) -> Path:
    if given and not Path(given).is_absolute():
        raise SetupError(f"PROBE_RUN must be an absolute path, not {given!r}")
    if given:
        return Path(given).resolve()
    # Anyone can make a name in the temp folder, and the probe writes and removes files under this one.
    folder = Path(tempfile.gettempdir()).resolve() / "workspace-probe"
    if folder.is_symlink() or (folder.exists() and folder.stat().st_uid != os.getuid()):
        raise SetupError(f"{folder} is not yours: name another folder with --out or PROBE_RUN")
    return folder
