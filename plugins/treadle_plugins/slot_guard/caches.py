"""Where package managers write in a sandbox, and what they get there of the person's own downloads.

The person's caches are read-only inside, and must be: their tools run what they find there.
"""

import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_FOLDERS = {
    "XDG_CACHE_HOME": "xdg",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "PIP_CACHE_DIR": "pip",
    "POETRY_CACHE_DIR": "poetry",
    "npm_config_cache": "npm",
    "NPM_CONFIG_CACHE": "npm",
    "PNPM_HOME": "pnpm",
    "pnpm_config_store_dir": "pnpm/store",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-mod",
    "GOPATH": "go",
    "CCACHE_DIR": "ccache",
}
_SETTINGS = {
    # Through a hard link, an edit in one slot would reach them all.
    "UV_LINK_MODE": "copy",
    "pnpm_config_package_import_method": "clone-or-copy",
    # Poetry would keep each slot's environment in the cache that all slots share.
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
}
# Tools fetch these only when they are told to, or at great cost. Each lies in `XDG_CACHE_HOME`.
_DOWNLOADS = ("ms-playwright", "node/corepack/v1/pnpm", "node/corepack/v1/yarn")
NO_CACHES = {"UV_NO_CACHE": "1", "PIP_NO_CACHE_DIR": "1"}


@dataclass(frozen=True, kw_only=True)
class Caches:
    root: Path
    env: Mapping[str, str]
    lent: Mapping[str, Path]
    """Folders below `root`, each with the person's folder whose entries appear in it as links."""
    has_pnpm: bool
    has_active_venv: bool

    @classmethod
    def under(cls, root: Path, home: Path, outside: Mapping[str, str]) -> Self:
        env = {name: str(root / folder) for name, folder in _FOLDERS.items()} | _SETTINGS
        if "YARN_CACHE_FOLDER" in outside:  # Set for no reason, it would hide a project's committed cache.
            env["YARN_CACHE_FOLDER"] = str(root / "yarn")
        theirs = Path(outside.get("XDG_CACHE_HOME") or home / ".cache")
        go_path = Path(outside.get("GOPATH", "").partition(os.pathsep)[0] or home / "go")
        return cls(
            root=root,
            env=env,
            lent={f"xdg/{name}": theirs / name for name in _DOWNLOADS} | {"go/bin": go_path / "bin"},
            has_pnpm=shutil.which("pnpm", path=outside.get("PATH")) is not None,
            has_active_venv=bool(outside.get("VIRTUAL_ENV") or outside.get("CONDA_PREFIX")),
        )

    def env_in(self, slot: Path) -> dict[str, str]:
        """The variables that depend on what the slot holds."""
        env = {}
        may_use_pnpm = self.has_pnpm and not os.path.lexists(slot / "package-lock.json")
        if may_use_pnpm or os.path.lexists(slot / "pnpm-lock.yaml"):
            # Before version 11, pnpm reads only these names, and npm warns of them in each command.
            for setting in ("store_dir", "package_import_method"):
                env[f"npm_config_{setting}"] = self.env[f"pnpm_config_{setting}"]
            # From version 12 it locks its store there, or else in /tmp. Others must not be able to write it.
            with suppress(OSError):
                (self.root / "run").mkdir(mode=0o700)
            env["XDG_RUNTIME_DIR"] = str(self.root / "run")
        # Poetry and uv would install into the environment from which Treadle was started.
        if self.has_active_venv and os.path.lexists(slot / ".venv/pyvenv.cfg"):
            env["VIRTUAL_ENV"] = str(slot / ".venv")
        return env

    def prepare(self) -> None:
        """It is called for each command, as `git clean` takes the cache and tools prune their folders."""
        if not self.root.exists():
            self.root.mkdir(parents=True, exist_ok=True)
        for name, source in self.lent.items():
            with suppress(OSError):  # The person has none, or an agent has put something in the way.
                self._link_entries(source, name)

    def _link_entries(self, source: Path, name: str) -> None:
        # Playwright's lock and its list of users are not lent, so that `playwright install` can write them.
        entries = [entry for entry in source.iterdir() if not entry.name.startswith((".", "__"))]
        with ExitStack() as opened:
            folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
            opened.callback(os.close, folder)
            for part in name.split("/"):  # Agents write here, so no link is followed.
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
                folder = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                opened.callback(os.close, folder)
            for entry in entries:
                with suppress(FileExistsError):
                    os.symlink(entry, entry.name, dir_fd=folder)
