"""Filling a slot, so that git shows in it what it shows in the checkout."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from treadle_plugins.factory.lfs import Lfs
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.clone import GIT_FOLDERS, SAVED_BRANCH, Clone, gitlinks, index_parts
from treadle_plugins.factory.slots.origin import ALTERNATES, Origin, Settings
from treadle_plugins.factory.slots.refilling import Refill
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
    """The paths in `tree`, but for submodules."""
    changed: bool = False
    """Whether git takes some file for changed already."""
    problems: list[str] = field(default_factory=list)
    """What the slot lacks."""
    groundwork: Mapping[str, bytes] = field(default_factory=dict)
    """The files of its `.git` that every git command depends on, as they were made."""
    added_config: bytes = b""
    """What the sandbox has added to its config, having found git-lfs there."""


async def fill(
    clone: Clone, repo: Repository, origin: Origin, start: str, refill: Refill | None = None
) -> Opened:
    """Check out `start`, with its LFS content and the submodules that the checkout has."""
    settings = await origin.settings()
    remote = repo.remote if repo.remote and f"remote.{repo.remote}.url" in dict(settings) else "origin"
    opened = Opened(
        branch="treadle-work" if repo.target.partition("/")[0] == "treadle" else "treadle",
        base=await repo.fork_point(start),
        tree=await repo.tree(start),
        target_refs=[repo.branch, f"refs/remotes/{remote}/{repo.target}"],
    )
    tracking = [(f"branch.{repo.target}.remote", remote), (f"branch.{repo.target}.merge", repo.branch)]
    theirs = await _lay_out_both(clone, origin, start, [*settings, *tracking], opened)
    if refill:
        await _refill(clone, repo, start, opened, refill)
    else:
        await _download(clone, repo.lfs, start, opened)
        opened.files = await _check_out(clone, opened, "-B", opened.branch, start)
    config = (clone.saved_git / "config").read_bytes()
    opened.added_config, theirs["config"] = config.removeprefix(theirs["config"]), config
    opened.groundwork = {name: theirs[name] for name in _GROUNDWORK if name in theirs}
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


async def _check_out(clone: Clone, opened: Opened, *args: str) -> list[str]:
    """In full, and in the sandbox. Gives the paths of its files."""
    await clone.run(["open"], *args)
    entries = clone.listed("entries")
    links = [entry[2:] for entry in entries if entry.startswith(f"H {SUBMODULE}")]
    _record_start(clone, links)
    opened.changed |= any(entry.startswith("C") for entry in entries)
    return [entry.partition("\t")[2] for entry in entries if not entry[2:].startswith(SUBMODULE)]


async def _refill(clone: Clone, repo: Repository, commit: str, opened: Opened, refill: Refill) -> None:
    entries = await repo.objects.files(commit)
    opened.files = [one.path for one in entries if one.old_mode != SUBMODULE]
    for git_dir in (clone.saved_git, clone.work / ".git"):
        with (git_dir / "config").open("ab") as config:
            config.write(refill.last.added_config)
    opened.changed = await refill.check_out(clone, opened.branch, commit, opened.files)
    _record_start(
        clone, [f"{SUBMODULE} {one.old_id} 0\t{one.path}" for one in entries if one.old_mode == SUBMODULE]
    )


def _record_start(clone: Clone, links: Sequence[str]) -> None:
    """Keep the index and the submodules' entries where no agent can change them."""
    for name in index_parts(clone.work / ".git"):
        shutil.copy2(clone.work / ".git" / name, clone.saved_git / name, follow_symlinks=False)
    (clone.folder / "links.start").write_bytes(os.fsencode("".join(f"{link}\0" for link in links)))


async def _lay_out_both(
    clone: Clone, origin: Origin, commit: str, settings: Settings, top: Opened | None = None
) -> dict[str, bytes]:
    """Gives the files of the agent's `.git`. The `top` gets the branches that it names."""
    clone.folder.mkdir(parents=True, exist_ok=True)
    files = await origin.files(clone.folder, commit, settings)
    files["HEAD"] = f"ref: {SAVED_BRANCH}\n".encode()
    targets = dict.fromkeys(top.target_refs, top.base) if top else {}
    refs = await origin.refs(passed_over=targets)
    starts = {SAVED_BRANCH: commit, "refs/treadle/start": commit}
    ours = files | refs.updated(targets).without("treadle").updated(starts).files
    ours[ALTERNATES] += bytes(clone.work / ".git/objects") + b"\n"
    _lay_out(clone.saved_git, ours)
    refs = refs.without("treadle")
    if top:
        files["HEAD"] = f"ref: refs/heads/{top.branch}\n".encode()
        refs = refs.without(top.branch).updated(targets)
    _lay_out(clone.work / ".git", theirs := files | refs.files)
    return theirs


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
    await _lay_out_both(clone, origin, commit, await origin.settings())
    await _check_out(clone, opened, "--detach", commit)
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
