"""What leaves old code in a kept folder, so that a gate passes which a fresh clone would fail."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from treadle_plugins.factory.options import Options
from treadle_plugins.git_objects import Difference


@dataclass(frozen=True)
class _Install:
    folder: str
    command: str
    """A regex, as is `mended`."""
    fault: str
    fix: str
    mended: str = r"(?!)"


_PACKAGES_STAY = "leaves a package that the project has dropped"
_DO_NOT_KEEP = "Take that folder out of `keep`"
PNPM_FLAG = "--config.optimistic-repeat-install=false"
_YARN_1 = _Install(
    "node_modules",
    r"yarn(\s+install\b|\s+--|\s*$)",
    "leaves the old copy of a `file:` dependency",
    "Add --force",
    r"--force\b|--immutable\b",
)
_INSTALLS = (
    _Install(
        "node_modules", r"pnpm\s+(i|install)\b", "may skip `postinstall`", f"Add {PNPM_FLAG}", PNPM_FLAG
    ),
    _YARN_1,
    _Install("node_modules", r"bun\s+(i|install)\b", _PACKAGES_STAY, _DO_NOT_KEEP),
    _Install(".venv", r"pip3?\s+install\b(?!.*\b(uv|poetry|pip-tools)\s*$)", _PACKAGES_STAY, _DO_NOT_KEEP),
    _Install(".venv", r"poetry\s+install\b", _PACKAGES_STAY, "Use `poetry sync`", r"--sync\b"),
    _Install(".venv", r"uv\s+sync\b.*--inexact\b", _PACKAGES_STAY, "Leave out --inexact"),
)
_INSTRUCTIONS = (
    *("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "*.patch"),
    *("package.json", "npm-shrinkwrap.json", "pnpm-workspace.yaml", ".npmrc", ".yarnrc*"),
    *("pyproject.toml", "setup.py", "setup.cfg", "*requirements*.txt", "constraints*.txt", ".python-version"),
    *("Cargo.toml", "build.rs", "go.mod", "Gemfile", "Makefile", "CMakeLists.txt", "pom.xml", "*.gradle*"),
)


def may_outdate(change: Difference) -> bool:
    """No tool removes all that it made of a file that is gone, or by instructions that have changed."""
    name = PurePosixPath(change.path).name
    return change.status in ("D", "T") or any(fnmatchcase(name, pattern) for pattern in _INSTRUCTIONS)


def warnings(options: Options, checkout: Path) -> Iterator[str]:
    """Only the commands that `setup` spells out are seen, and none that a script runs."""
    kept = {PurePosixPath(path).name for path in options.keep}
    commands = [part.strip() for command in options.setup for part in re.split(r"[;&|\n]", command)]
    for install in _INSTALLS:
        # Later versions of Yarn have this file, and install as if the folder were new.
        if install.folder not in kept or (install is _YARN_1 and (checkout / ".yarnrc.yml").exists()):
            continue
        for command in commands:
            if re.search(rf"\b{install.command}", command) and not re.search(install.mended, command):
                yield (
                    f"In a kept {install.folder}, `{command}` {install.fault}, so work can merge that fails "
                    f"in a fresh clone. {install.fix}."
                )
