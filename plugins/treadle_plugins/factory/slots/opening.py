"""Filling a slot, so that git shows in it what it shows in the checkout."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from treadle_plugins.factory.lfs import Lfs
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.clone import Clone, gitlinks
from treadle_plugins.git import Git, GitError, shown

_SETTINGS = r"^(remote\..*\.url|submodule\..*\.(url|active)|submodule\.active)$"
_NO_PUSH = "treadle lands your work: do not push"


@dataclass
class Opened:
    base: str = ""
    """The commit of the target that the slot is built on."""
    target_refs: list[str] = field(default_factory=list)
    """The target's local and remote branches in the slot, which are at `base`."""
    changed: bool = False
    """Whether git takes some file for changed already."""
    problems: list[str] = field(default_factory=list)
    """What the slot lacks."""


def work_branch(target: str) -> str:
    return "treadle-work" if target.partition("/")[0] == "treadle" else "treadle"


async def fill(clone: Clone, repo: Repository, start: str) -> Opened:
    """Check out `start`, with its LFS content and the submodules that the checkout has."""
    settings = await _settings(repo.git, repo.git_dir, repo.identity, repo.remote)
    names = {key.removeprefix("remote.").removesuffix(".url") for key, _ in settings if key.endswith(".url")}
    remote = repo.remote if repo.remote in names else "origin"
    opened = Opened(await repo.fork_point(start), [repo.branch, f"refs/remotes/{remote}/{repo.target}"])
    settings += [(f"branch.{repo.target}.remote", remote), (f"branch.{repo.target}.merge", repo.branch)]
    await _download(clone, repo.lfs, start, opened)
    updates = "".join(f"update {ref} {opened.base}\n" for ref in opened.target_refs)
    opened.changed = await _check_out(clone, repo.git_dir, start, work_branch(repo.target), settings, updates)
    await _fill_submodules(clone, repo, repo.git, opened)
    return opened


async def settle(clone: Clone, repo: Repository, opened: Opened, commit: str) -> None:
    """Put HEAD and the index at `commit`, and the target's branches back where they were."""
    await clone.run_as_agent("settle", commit, work_branch(repo.target), opened.base, *opened.target_refs)


async def checked_out(git: Git, path: str | Path) -> tuple[Git, Path] | None:
    """Git in a submodule of the checkout, and its git folder, if the person has that submodule."""
    folder = git.cwd / path
    if not (folder / ".git").exists() or folder.resolve() != folder:
        return None
    inner = Git(git.api, folder, settings=git.settings)
    git_dir = await inner.ask("--git-dir=.git", "rev-parse", "--path-format=absolute", "--git-common-dir")
    return (inner, Path(git_dir)) if git_dir else None


def public_address(url: str) -> str:
    """A remote's address without its credentials. The user of an SSH address is none."""
    if "://" not in url:
        return url
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    if parts.scheme == "file":
        return url
    login, _, host = parts.netloc.rpartition("@")
    if login and "ssh" in parts.scheme:
        host = f"{login.partition(':')[0]}@{host}"
    return f"{parts.scheme}://{host}{parts.path}"


async def _check_out(
    clone: Clone, git_dir: Path, commit: str, branch: str, settings: list[tuple[str, str]], updates: str = ""
) -> bool:
    """Gives whether git takes some file for changed already."""
    await clone.run(["open"], git_dir, commit, branch, _as_config(settings), stdin=updates)
    entries = clone.listed("entries")
    links = (f"{entry[2:]}\0" for entry in entries if entry.startswith("H 160000"))
    (clone.folder / "links.start").write_bytes(os.fsencode("".join(links)))
    return any(entry.startswith("C") for entry in entries)


async def _fill_submodules(parent: Clone, repo: Repository, checkout: Git, opened: Opened) -> None:
    for path, commit in gitlinks(parent.listed("links.start")).items():
        clone = parent.submodule(path)
        try:
            if found := await checked_out(checkout, path):
                await _fill_submodule(clone, repo, *found, commit, opened)
            elif not parent.path.parts and await _is_new(repo, opened.base, path):
                # No checkout has what the task adds, and its gates may need it.
                update = ("submodule", "update", "--init", "--recursive", "--", path)
                await parent.theirs("--literal-pathspecs", "-c", "protocol.file.allow=always", *update)
        except GitError as error:
            opened.problems.append(f"The submodule {shown(clone.path)} could not be checked out: {error}")


async def _fill_submodule(
    clone: Clone, repo: Repository, git: Git, git_dir: Path, commit: str, opened: Opened
) -> None:
    if await git.ask("cat-file", "-e", commit) is None:
        fetch = ("fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules")
        await git(*fetch)
        if await git.ask("cat-file", "-e", commit) is None:
            await git(*fetch, "origin", commit)
    await _download(clone, Lfs(git, git_dir), commit, opened)
    settings = await _settings(git, git_dir, repo.identity, None)
    opened.changed |= await _check_out(clone, git_dir, commit, "", settings)
    if not git_dir.is_relative_to(repo.git_dir):
        # Its objects lie among the checkout's files, which a gate cannot read.
        await clone.theirs("repack", "-a", "-d", "--quiet")
    await _fill_submodules(clone, repo, git, opened)


async def _is_new(repo: Repository, base: str, path: str) -> bool:
    return not (await repo.git("--literal-pathspecs", "ls-tree", base, "--", path)).startswith("160000")


async def _download(clone: Clone, lfs: Lfs, commit: str, opened: Opened) -> None:
    """A slot has no credentials, so the content must be on this machine before the files are written."""
    if await lfs.used_by(commit) and (error := await lfs.download(commit)):
        where = f" of {shown(clone.path)}" if clone.path.parts else ""
        opened.problems.append(f"Some Git LFS content{where} could not be fetched: {error}")


async def _settings(
    git: Git, git_dir: Path, identity: tuple[str, str], landing: str | None
) -> list[tuple[str, str]]:
    """The config of a clone of `git`'s repository."""
    output = await git.ask("config", "-z", "--local", "--includes", "--get-regexp", _SETTINGS) or ""
    entries = [entry.partition("\n")[::2] for entry in output.split("\0")[:-1]]
    keys = {key for key, _ in entries}
    if "remote.origin.url" not in keys:
        unnamed = landing if f"remote.{landing}.url" not in keys else None
        entries.append(("remote.origin.url", unnamed or str(git.cwd)))
    settings = [
        *zip(("user.name", "user.email"), identity, strict=True),
        ("commit.gpgSign", "false"),
        ("lfs.url", git_dir.as_uri()),
        ("lfs.storage", "lfs"),
        ("lfs.skipDownloadErrors", "true"),
    ]
    for key, value in entries:
        if not key.endswith(".url"):
            settings.append((key, value or "true"))
            continue
        is_path = "://" not in value and ":" not in value.partition("/")[0] and not value.startswith("~")
        settings.append((key, str((git.cwd / value).resolve()) if is_path else public_address(value)))
        if key.startswith("remote."):
            section = key.removesuffix(".url")
            refspec = f"+refs/heads/*:refs/remotes/{section.removeprefix('remote.')}/*"
            settings += [(f"{section}.fetch", refspec), (f"{section}.pushUrl", _NO_PUSH)]
    return settings


def _as_config(settings: list[tuple[str, str]]) -> str:
    """The text for a config file. `git config` would take a process for each setting."""
    lines = []
    for key, value in settings:
        section, *middle, name = key.split(".")
        header = f"{section} {_quoted('.'.join(middle))}" if middle else section
        lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'
