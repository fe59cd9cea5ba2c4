"""Filling a slot, so that git shows in it what it shows in the checkout."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from treadle_plugins.factory.lfs import Lfs
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.clone import GIT_FOLDERS, SAVED_BRANCH, Clone, gitlinks, index_parts
from treadle_plugins.factory.slots.origin import ALTERNATES, Origin, Settings
from treadle_plugins.git import Git, GitError, shown
from treadle_plugins.git_objects import SUBMODULE

_GROUNDWORK = ("HEAD", "config", "packed-refs", "shallow", ALTERNATES)


@dataclass
class Opened:
    branch: str = ""
    """The agent's own."""
    base: str = ""
    """The commit of the target that the slot is built on."""
    tree: str = ""
    """The one that was checked out."""
    target_refs: list[str] = field(default_factory=list)
    """The target's local and remote branches in the slot, which are at `base`."""
    files: list[str] = field(default_factory=list)
    """Those of the top's own that git has written."""
    changed: bool = False
    """Whether git takes some file for changed already."""
    problems: list[str] = field(default_factory=list)
    """What the slot lacks."""
    groundwork: Mapping[str, bytes] = field(default_factory=dict)
    """The files of its `.git` that every git command depends on, as they were made."""


async def fill(
    clone: Clone, repo: Repository, origin: Origin, start: str, *, confined: bool = True
) -> Opened:
    """Check out `start`, with its LFS content and the submodules that the checkout has.

    Its own files need no sandbox if they are known to be few, and to pass through no filter.
    """
    settings = await origin.settings()
    remote = repo.remote if repo.remote and f"remote.{repo.remote}.url" in dict(settings) else "origin"
    opened = Opened(
        branch="treadle-work" if repo.target.partition("/")[0] == "treadle" else "treadle",
        base=await repo.fork_point(start),
        tree=await repo.tree(start),
        target_refs=[repo.branch, f"refs/remotes/{remote}/{repo.target}"],
    )
    tracking = [(f"branch.{repo.target}.remote", remote), (f"branch.{repo.target}.merge", repo.branch)]
    if confined:
        await _download(clone, repo.lfs, start, opened)
    await _check_out(clone, origin, start, opened, [*settings, *tracking], confined=confined)
    await _fill_submodules(clone, repo, repo.git, opened)
    return opened


async def checked_out(git: Git, path: str | Path) -> tuple[Git, Path] | None:
    """Git in a submodule of the checkout, and its git folder, if the person has that submodule."""
    folder = git.cwd / path
    if not (folder / ".git").exists() or folder.resolve() != folder:
        return None
    inner = Git(git.api, folder, settings=git.settings)
    git_dir = await inner.ask("--git-dir=.git", "rev-parse", "--path-format=absolute", "--git-common-dir")
    return (inner, Path(git_dir)) if git_dir else None


async def _check_out(
    clone: Clone, origin: Origin, commit: str, opened: Opened, settings: Settings, *, confined: bool = True
) -> None:
    """The slot's top gets the branches that `opened` names. A submodule is on none."""
    is_top = not clone.path.parts
    clone.folder.mkdir(parents=True, exist_ok=True)
    files = await origin.files(clone.folder, commit, settings)
    files["HEAD"] = f"ref: {SAVED_BRANCH}\n".encode()
    refs = (await origin.refs(opened.target_refs if is_top else ())).without("treadle")
    if is_top:
        refs = refs.updated(dict.fromkeys(opened.target_refs, opened.base))
    ours = files | refs.without("treadle").updated({SAVED_BRANCH: commit, "refs/treadle/start": commit}).files
    ours[ALTERNATES] += bytes(clone.work / ".git/objects") + b"\n"
    _lay_out(clone.saved_git, ours)
    if is_top:
        files["HEAD"] = f"ref: refs/heads/{opened.branch}\n".encode()
        refs = refs.without(opened.branch)
    _lay_out(clone.work / ".git", theirs := files | refs.files)

    branch = ("-B", opened.branch) if is_top else ("--detach",)
    await clone.run(["open"], *branch, commit, confined=confined)
    for name in index_parts(clone.work / ".git"):
        shutil.copy2(clone.work / ".git" / name, clone.saved_git / name, follow_symlinks=False)
    if is_top:
        theirs["config"] = (clone.saved_git / "config").read_bytes()  # The script adds to it.
        opened.groundwork = {name: theirs[name] for name in _GROUNDWORK if name in theirs}
    entries = clone.listed("entries")
    links = (f"{entry[2:]}\0" for entry in entries if entry.startswith(f"H {SUBMODULE}"))
    (clone.folder / "links.start").write_bytes(os.fsencode("".join(links)))
    if is_top:
        written = (entry for entry in entries if not entry.startswith(SUBMODULE, len("H ")))
        opened.files = [entry.partition("\t")[2] for entry in written]
    opened.changed |= any(entry.startswith("C") for entry in entries)


def _lay_out(git_dir: Path, files: Mapping[str, bytes]) -> None:
    for folder in {*GIT_FOLDERS, *(name.rpartition("/")[0] for name in files)}:
        if not os.access(place := f"{git_dir}/{folder}", os.F_OK):
            Path(place).mkdir(parents=True)
    for name, content in files.items():
        # A file that is first cut to nothing would go to the disk at once.
        with os.fdopen(os.open(f"{git_dir}/{name}", os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.truncate(file.write(content))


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
    origin = Origin(git, git_dir, repo.identity)
    await _check_out(clone, origin, commit, opened, await origin.settings())
    if not git_dir.is_relative_to(repo.git_dir):
        # Its objects lie among the checkout's files, which a gate cannot read.
        await clone.theirs("repack", "-a", "-d", "--quiet")
    await _fill_submodules(clone, repo, git, opened)


async def _is_new(repo: Repository, base: str, path: str) -> bool:
    return not (await repo.git("--literal-pathspecs", "ls-tree", base, "--", path)).startswith(SUBMODULE)


async def _download(clone: Clone, lfs: Lfs, commit: str, opened: Opened) -> None:
    """A slot has no credentials, so the content must be on this machine before the files are written."""
    if await lfs.used_by(commit) and (error := await lfs.download(commit)):
        where = f" of {shown(clone.path)}" if clone.path.parts else ""
        opened.problems.append(f"Some Git LFS content{where} could not be fetched: {error}")
