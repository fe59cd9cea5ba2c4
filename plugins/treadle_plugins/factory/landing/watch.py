"""Waiting for a person to change the checkout, at the cost of a few `stat` calls and no git."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import inf
from pathlib import Path

from treadle_plugins.factory.repository import Repository

_SIGNS_OF_STATE = ("HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


@dataclass(frozen=True, kw_only=True)
class Standstill:
    """A job got nowhere, and would again until one of the `files` changes or `retry_at` comes."""

    files: Collection[Path] = ()
    retry_at: float = inf
    is_error: bool = False
    """Whether the cause may pass by itself, at a time that nobody knows."""


def branch_files(repo: Repository) -> set[Path]:
    """One of these changes when the target moves."""
    return {repo.git_dir / name for name in (repo.branch, "packed-refs", "reftable/tables.list")}


def checkout_files(repo: Repository) -> set[Path]:
    """One of these changes when a person switches branches, or begins or ends a merge or a rebase."""
    signs = {folder / name for folder in _git_folders(repo) for name in _SIGNS_OF_STATE}
    return {*signs, *branch_files(repo)}


def index_files(repo: Repository) -> set[Path]:
    return {folder / "index" for folder in _git_folders(repo)}


def fingerprint(files: Iterable[Path]) -> dict[Path, object]:
    return {file: _stamp(file) for file in files}


def _git_folders(repo: Repository) -> list[Path]:
    return [repo.git_dir, *repo.git_dir.glob("worktrees/*")]


def _stamp(file: Path) -> object:
    try:
        stat = file.lstat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
