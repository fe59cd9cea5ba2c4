"""Work in a submodule is kept for a person, and no pointer lands that a fresh clone cannot fetch."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from treadle_plugins.factory.lfs import Lfs
from treadle_plugins.factory.repository import FETCH, Repository
from treadle_plugins.factory.slots.clone import SAVED_BRANCH, Clone
from treadle_plugins.factory.slots.left_out import Kind, LeftOut
from treadle_plugins.factory.slots.opening import checked_out
from treadle_plugins.factory.slots.origin import public_address
from treadle_plugins.factory.slots.snapshot import Snapshot
from treadle_plugins.git import Git, GitError, object_format, shown
from treadle_plugins.git_objects import SUBMODULE


@dataclass
class SubmoduleWork:
    """Owns the refs that keep one slot's work in submodules, and the answers of their repositories."""

    repo: Repository
    base: str
    refs: str
    """What the name of each ref begins with."""
    _answers: dict[tuple[str, str], str] = field(default_factory=dict)

    async def left_out(self, top: Snapshot) -> list[LeftOut]:
        """Keep what cannot land, and say where it is. `top.commit` must be in the main repository."""
        problems = await self._unfetchable(top) if top.has_links else {}
        items = []
        for inner in top.submodules:
            problem = problems.pop(str(inner.clone.path), "")
            items += [item async for item in self._keep_all(inner, problem)]
        return items + [LeftOut("pointer", shown(path), detail=why) for path, why in problems.items()]

    async def _keep_all(self, snapshot: Snapshot, problem: str) -> AsyncIterator[LeftOut]:
        is_held = bool(problem or snapshot.beyond_head)
        if is_held:
            yield await self._keep(snapshot, problem)
        for inner in snapshot.submodules:
            inherited = "It belongs to work that was not pushed." if is_held and inner.moved else ""
            async for item in self._keep_all(inner, inherited):
                yield item

    async def _keep(self, snapshot: Snapshot, problem: str) -> LeftOut:
        """In the checkout's submodule, from where a person can push it, or else in the main repository."""
        clone, ref = snapshot.clone, f"{self.refs}/{snapshot.clone.key}"
        git, git_dir = await checked_out(self.repo.git, clone.path) or (self.repo.git, self.repo.git_dir)
        try:
            await replace(git, detached=True)(*FETCH, clone.saved_git, f"+{SAVED_BRANCH}:{ref}")
            await git("rev-parse", "--verify", ref)  # Git leaves out a shallow history with just a warning.
            await Lfs(git, git_dir).adopt(clone.saved_git, ref, "--remotes")
        except GitError as error:
            return LeftOut(
                "unsavable", shown(clone.path), place=shown(clone.home / "repo"), detail=str(error)
            )
        kind: Kind = "pointer" if problem else "submodule"
        return LeftOut(kind, shown(clone.path), place=shown(git.cwd), ref=ref, detail=problem)

    async def _unfetchable(self, top: Snapshot) -> dict[str, str]:
        """For each submodule that the work adds, moves or readdresses, why a clone could not fetch it."""
        changes = {one.path: one for one in await self.repo.objects.differences(self.base, top.commit)}
        moved = {path for path, change in changes.items() if change.new_mode == SUBMODULE}
        if not (moved or ".gitmodules" in changes):
            return {}
        before, after = await self._urls(self.base), await self._urls(top.commit)
        readdressed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        problems = {}
        for path in sorted(moved | readdressed):
            entry = await self.repo.git("--literal-pathspecs", "ls-tree", top.commit, "--", path)
            if not entry.startswith(SUBMODULE):
                continue
            commit, url = entry.split()[2], after.get(path, "")
            if (url, commit) not in self._answers:
                trusted = url in before.values()
                self._answers[url, commit] = await self._ask(top.clone.submodule(path), url, commit, trusted)
            if problem := self._answers[url, commit]:
                problems[path] = problem
        return problems

    async def _ask(self, clone: Clone, url: str, commit: str, trusted: bool) -> str:
        """Why `commit` is on no branch or tag at `url`, or nothing if it is on one.

        An address that the target has is asked with the person's credentials. One that the agent chose is
        asked from the sandbox.
        """
        if not url:
            return ".gitmodules has no address for it."
        url = await self._absolute(url)
        address = shown(public_address(url))
        if Path(unquote(url.removeprefix("file://"))).resolve().is_relative_to(clone.home.parent):
            return f"Its address, {address}, lies in a slot."
        with TemporaryDirectory(prefix="treadle-", dir=clone.home) as folder:
            git = Git(clone.api, Path(folder), slot=None if trusted else clone.home)
            try:
                flags = ("--quiet", "--bare", "--template=", f"--object-format={object_format(commit)}")
                await git("init", *flags)
                git = replace(git, env={"GIT_DIR": folder})
                if found := await checked_out(self.repo.git, clone.path):
                    # So only what the checkout lacks is downloaded.
                    Path(folder, "objects/info/alternates").write_bytes(bytes(found[1] / "objects"))
                    if (shallow := found[1] / "shallow").exists():
                        Path(folder, "shallow").write_bytes(shallow.read_bytes())
                refspecs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
                await git(*FETCH, "--update-shallow", "--", url, *refspecs)
            except GitError as error:
                return f"{address} could not be asked: {str(error).replace(url, address)}"
            if await git.ask("for-each-ref", "--count=1", "--contains", commit):
                return ""
        return f"No branch or tag of {address} has {commit[:10]}."

    async def _urls(self, commit: str) -> dict[str, str]:
        """Each submodule's address, by its path."""
        output = await self.repo.git.ask("config", "-z", "--blob", f"{commit}:.gitmodules", "--list") or ""
        values = dict(entry.partition("\n")[::2] for entry in output.split("\0")[:-1])
        paths = {key.removesuffix(".path"): path for key, path in values.items() if key.endswith(".path")}
        return {path: values.get(f"{section}.url", "") for section, path in paths.items()}

    async def _absolute(self, url: str) -> str:
        """A clone reads a relative address as starting from the place that it was cloned from."""
        if not url.startswith(("./", "../")):
            return url
        git, remote = self.repo.git, self.repo.remote
        origin = await git.ask("config", f"remote.{remote or 'origin'}.url") or remote or str(git.cwd)
        if ":" not in origin.partition("/")[0]:
            origin = str((git.cwd / origin).resolve())
        origin, separator = origin.rstrip("/"), "/"
        while url.startswith(("./", "../")):
            step, _, url = url.partition("/")
            if step == "..":
                origin, separator, _ = origin.rpartition("/" if "/" in origin else ":")
        return f"{origin}{separator}{url}"
