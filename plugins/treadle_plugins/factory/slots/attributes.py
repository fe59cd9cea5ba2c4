"""Where git finds the attributes and the hooks that have a say in a checkout."""

import os
from collections.abc import Iterable
from pathlib import Path

from treadle_plugins.factory.repository import Repository


async def lines_with_filters(repo: Repository, commit: str) -> str:
    """Of the commit's own files of attributes."""
    grep = ("grep", "-h", "--text", "--no-recurse-submodules", "filter=", commit)
    return (await repo.git.run(*grep, "--", ":(glob,icase)**/.gitattributes", ok=(0, 1))).stdout


async def files_outside(repo: Repository) -> list[Path]:
    """The files of attributes that no commit has. They need not exist."""
    git, env = repo.git, repo.git.api.env
    config_home = Path(env.get("XDG_CONFIG_HOME") or Path(env.get("HOME") or Path.home(), ".config"))
    personal = await git.ask("config", "--type=path", "core.attributesFile") or config_home / "git/attributes"
    return [repo.git_dir / "info/attributes", git.cwd / personal, Path("/etc/gitattributes")]


def read_all(files: Iterable[Path]) -> dict[Path, bytes]:
    return {file: file.read_bytes() if file.is_file() else b"" for file in files}


async def may_run_programs(repo: Repository, commit: str, outside: Iterable[bytes]) -> bool:
    """Whether a checkout may run a filter or a hook. An agent may have written it, so each doubt is a yes."""
    if any(b"filter=" in text for text in outside) or await lines_with_filters(repo, commit):
        return True
    words = await repo.git.names("config", "-z", "--show-scope", "--type=path", "--get-all", "core.hooksPath")
    pairs = zip(words[::2], words[1::2], strict=True)
    # A slot has no hooks of its own, but it does obey the person's global config.
    folders = [Path(folder) for scope, folder in pairs if scope in ("global", "system")]
    return any(not folder.is_absolute() or os.path.lexists(folder / "post-checkout") for folder in folders)
