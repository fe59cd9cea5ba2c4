"""One repository in a slot, which is the slot itself or a submodule, and the scripts that work on it."""

import os
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Self

from treadle import Api, Completed
from treadle_plugins.git import Git, GitError

SAVED_BRANCH = "refs/heads/treadle"
"""Of `saved.git`."""
GIT_FOLDERS = ("info", "logs/refs/heads", "objects/info", "objects/pack", "refs/heads", "refs/tags")
"""Each git folder begins with these. Git makes some only when it needs them, but its libraries do not."""
GIT_FILES = ("HEAD", "config", "info/exclude", "objects/info/alternates", "packed-refs")
"""And with these."""


@dataclass(frozen=True)
class Clone:
    api: Api
    home: Path
    """The slot's."""
    path: Path = Path()
    """From the top of the slot."""

    @property
    def work(self) -> Path:
        return self.home / "repo" / self.path

    @property
    def key(self) -> str:
        """Stands for the path in the name of a folder or a ref."""
        return sha256(os.fsencode(self.path)).hexdigest()[:12]

    @property
    def folder(self) -> Path:
        """Has `saved.git` and the scripts' lists. The agent cannot write here."""
        return self.home / "modules" / self.key if self.path.parts else self.home

    @property
    def saved_git(self) -> Path:
        return self.folder / "saved.git"

    @property
    def theirs(self) -> Git:
        """Git on the agent's own `.git`, in the agent's sandbox. It never falls back on a parent's `.git`."""
        return Git(self.api, self.work, slot=self.home / "repo", env={"GIT_DIR": ".git"})

    def submodule(self, path: str) -> Self:
        return replace(self, path=self.path / path)

    def set_saved(self, commit: str) -> None:
        """Move the branch of `saved.git`. No script runs meanwhile, so it takes no git and no lock."""
        draft = self.folder / "branch.new"
        draft.write_text(f"{commit}\n")
        draft.replace(self.saved_git / SAVED_BRANCH)

    def listed(self, name: str) -> list[str]:
        """The entries of a list that a script has written with `-z`."""
        file = self.folder / name
        return os.fsdecode(file.read_bytes()).split("\0")[:-1] if file.exists() else []

    async def run(self, scripts: list[str], *args: str | Path) -> str:
        """Run some of the scripts as one, in the sandbox, where all of the slot's home is writable."""
        name = scripts[-1]
        self.folder.mkdir(parents=True, exist_ok=True)
        done = await self.api.process.run(
            ["sh", "-ec", "".join(map(_script, ("head", *scripts))), name, self.work, *args],
            cwd=self.folder,
            slot=self.home,
        )
        return _output(name, done)

    async def run_as_agent(self, name: str, *args: str) -> str:
        """Run a script by itself, in the agent's sandbox."""
        argv = ["sh", "-ec", _script(name), name, *args]
        return _output(name, await self.api.process.run(argv, cwd=self.work, slot=self.home / "repo"))


@cache
def _script(name: str) -> str:
    return (files(__package__) / "scripts" / f"{name}.sh").read_text()


def _output(script: str, done: Completed) -> str:
    if done.exit_code:
        raise GitError(f"cannot {script} the slot: {done.stderr.strip()[-2000:] or done.exit_code}")
    return done.stdout


def index_parts(git_dir: Path) -> list[str]:
    """A split index is several files."""
    return [name for name in os.listdir(git_dir) if name == "index" or name.startswith("sharedindex.")]  # noqa: PTH208


def gitlinks(entries: list[str]) -> dict[str, str]:
    """The commit of each submodule, from entries of `git ls-files --stage`."""
    parts = (entry.partition("\t") for entry in entries)
    return {path: about.split()[1] for about, _, path in parts}
