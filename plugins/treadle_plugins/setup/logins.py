"""The secret variables with which a project's installs seem to log in, for `init` to offer as `setup_env`."""

import re
from collections.abc import Mapping
from pathlib import Path

from treadle import Sandbox
from treadle_plugins.setup.manifests import head
from treadle_plugins.slot_guard.secrets import SECRET_VARIABLES

_SETTINGS_FILES = (".npmrc", ".yarnrc.yml", "requirements.txt")
# By the manifest of the projects whose package managers read them.
_READ_BY_NAME = {
    "pyproject.toml": r"(UV_INDEX|POETRY_HTTP_BASIC)_\w+",
    "package.json": r"YARN_NPM_AUTH_TOKEN",
    "Cargo.toml": r"CARGO_REGISTRIES_\w+",
}


def login_variables(root: Path, env: Mapping[str, str]) -> list[str]:
    """Only those that are set, and that a slot would not get."""
    withheld = env.keys() - Sandbox(hidden_env=SECRET_VARIABLES).environ(env).keys()
    settings = b"\n".join(head(root / name) for name in _SETTINGS_FILES)
    named = {name.decode() for name in re.findall(rb"\$\{(\w+)", settings)}
    patterns = [pattern for manifest, pattern in _READ_BY_NAME.items() if (root / manifest).is_file()]
    return sorted(name for name in withheld if name in named or any(re.fullmatch(p, name) for p in patterns))
