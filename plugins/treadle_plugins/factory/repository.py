"""The main repository: the target's tip, and the refs that keep work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import Self

import anyio

from treadle import Api, SetupError
from treadle_plugins.factory.disk import require_room
from treadle_plugins.factory.leaks.known import Secrets
from treadle_plugins.factory.leaks.scrub import Scrubbed, Scrubber
from treadle_plugins.factory.lfs import Lfs
from treadle_plugins.factory.merging import UNFINISHED, Merger
from treadle_plugins.factory.options import Options
from treadle_plugins.git import Git, GitError, git_problem, is_id
from treadle_plugins.git_batch import LONGEST_ANSWER, Batch
from treadle_plugins.git_objects import ObjectReader

BRANCH_COPIES = "refs/treadle/branches/"
_MOST_IN_MEMORY = 1 << 20
MOST_LOOSE = 100
"""More objects than this are stored as one pack, as `git fetch` does."""
FETCH = (
    *("fetch", "--quiet", "--no-tags", "--no-write-fetch-head"),
    *("--no-recurse-submodules", "--no-filter", "--refmap="),
)


class Repository:
    def __init__(
        self, git: Git, git_dir: Path, target: str, identity: tuple[str, str], options: Options
    ) -> None:
        self.git_dir, self.target, self.identity, self.remote = git_dir, target, identity, options.remote
        self.branch = f"refs/heads/{target}"
        name, email = identity
        settings = (f"user.name={name}", f"user.email={email}", "core.fsync=objects,reference")
        self.git = replace(git, settings=settings)
        self.objects = ObjectReader(self.git)
        self.merger = Merger(self.git, git_dir, self.objects)
        self.lfs = Lfs(self.git, git_dir, self.remote, self.objects)
        self._locking = replace(self.git, detached=True)
        self._ref_writer = Batch(self._locking, "update-ref", "--stdin", "-z")
        self._tip_ref = f"refs/treadle/remote/{target}" if self.remote else self.branch
        self.secrets = Secrets(self.git, options, self._tip_ref)
        self._scrubber = Scrubber(self.git, self.lfs, self.secrets)
        self._shared = options.database is not None
        self._fetching = anyio.Lock()
        self._partial, self._filled = any(git_dir.glob("objects/pack/*.promisor")), ""

    @classmethod
    async def open(cls, api: Api, options: Options, last_target: str = "") -> Self:
        """Raises `SetupError` unless the working folder is fit for the loop."""
        self = await cls.find(api, options)
        if last_target and not options.target and self.target.startswith("treadle/"):
            # A person is at work on a task that they took over, and does not mean others to land there.
            self = await cls.find(api, options, last_target)
        try:
            await self.git("check-ref-format", self.branch)
            await self.tip()
        except GitError as error:
            where = "the remote" if self.remote else "this repository"
            raise SetupError(
                f"cannot find a commit on the branch {self.target} of {where}: {error}"
            ) from None
        return self

    @classmethod
    async def find(cls, api: Api, options: Options, target: str = "") -> Self:
        """The working folder's repository, with no look at the target or the remote."""
        for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"):
            api.env.unset(name)  # set when a git hook starts us, and they would follow git into each slot
        if problem := await git_problem(api, options.target or target):
            raise SetupError(problem)
        git = Git(api, api.session.cwd)
        target = options.target or target or await git("branch", "--show-current")
        name = await git.ask("config", "user.name") or "Treadle"
        email = await git.ask("config", "user.email") or "treadle@localhost"
        git_dir = Path(await git("rev-parse", "--path-format=absolute", "--git-common-dir"))
        return cls(git, git_dir, target, (name, email), options)

    async def tip(self) -> str:
        tip = await self._tip()
        if self._partial and tip != self._filled:
            # A slot cannot fetch the files that a partial clone lacks. To count their lines, git does.
            await self.git(
                "diff-tree", "--shortstat", self._filled or await self.git("mktree", stdin=""), tip
            )
            self._filled = tip
        return tip

    async def _tip(self) -> str:
        if self.remote is None:
            return await self.last_tip()
        async with self._fetching:
            await self._locking(*FETCH, self.remote, f"+{self.branch}:{self._tip_ref}")
            return await self.last_tip()

    async def fetch_branch(self, name: str) -> str | None:
        """The commit that a branch of the remote is at, if there is such a branch."""
        assert self.remote
        branch, copy = f"refs/heads/{name}", f"{BRANCH_COPIES}{name}"
        lines = (await self.git("ls-remote", "--refs", self.remote, branch)).splitlines()
        head = next((commit for commit, ref in map(str.split, lines) if ref == branch), None)
        if head is None or await self.resolve(copy) == head:
            return head
        async with self._fetching:
            await self._locking(*FETCH, self.remote, f"+{branch}:{copy}")
            head = await self.git("rev-parse", "--verify", copy)
        await self.lfs.obtain(head, self._tip_ref)
        return head

    async def fetch_commit(self, commit: str) -> None:
        """The head of a pull request is often still to be had when its branch is gone."""
        if self.remote and is_id(commit) and not await self._has(commit):
            await self.git.ask(*FETCH, self.remote, commit)

    def is_being_rebased(self, branch: str) -> bool:
        """In any worktree. Until a rebase ends, its branch has the old commits and is checked out nowhere."""
        patterns = ("rebase-*/head-name", "worktrees/*/rebase-*/head-name")
        files = (file for pattern in patterns for file in self.git_dir.glob(pattern))
        return any(file.read_text(errors="replace").strip() == branch for file in files)

    async def last_tip(self) -> str:
        """As it was when the remote last answered."""
        loose = ""
        with suppress(OSError, ValueError):  # It is asked for often, and most of the time it has a file.
            loose = (self.git_dir / self._tip_ref).read_text().removesuffix("\n")
        return (await self.objects.commit(loose if is_id(loose) else self._tip_ref)).id

    async def fork_point(self, commit: str) -> str:
        """The commit of the target that `commit` is built on. The remote is not asked."""
        with suppress(GitError):
            tip = await self.last_tip()
            is_on_tip = tip in (commit, *(await self.objects.commit(commit)).parents)
            return tip if is_on_tip else await self.git("merge-base", commit, tip)
        return commit

    async def tree(self, commit: str) -> str:
        return (await self.objects.commit(commit)).tree

    async def resolve(self, name: str) -> str | None:
        """The commit that a ref or an id names, if it is here."""
        return await self.objects.find(f"{name}^{{commit}}")

    async def message_of(self, commit: str) -> str:
        return (await self.git("cat-file", "commit", commit)).partition("\n\n")[2]

    async def changed_paths(self, old: str, new: str) -> set[str]:
        return {one.path for one in await self.objects.differences(old, new)}

    async def contains(self, tip: str, commit: str) -> bool:
        return await self.git.ask("merge-base", "--is-ancestor", commit, tip) is not None

    async def commit(self, tree: str, *parents: str, message: str = UNFINISHED) -> str:
        flags = [word for parent in parents for word in ("-p", parent)]
        return await self.git("commit-tree", tree, *flags, stdin=f"{message}\n")

    async def landed(self, work: str, tip: str, base: str | None = None) -> str | None:
        """The commit in which `work` has landed, if it has. The target itself is the record of that."""
        if base and await self.objects.line(base, work):
            since = await self.objects.line(base, tip)
            if since is not None and all(one.message and work.encode() not in one.message for one in since):
                return None
        grep = f"--grep=^Treadle-Work: {work}$"
        return await self.git("rev-list", "--max-count=1", grep, f"{work}..{tip}") or None

    @contextmanager
    def without_attributes(self) -> Iterator[tuple[Git, str]]:
        """A git, and an empty folder to give it with `-C`. There it finds no file, index or attribute."""
        with TemporaryDirectory(prefix="treadle-") as folder:
            env = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": folder, "GIT_INDEX_FILE": f"{folder}/index"}
            yield replace(self.git, env=env, settings=["core.attributesFile=/dev/null"]), folder

    async def pin(self, ref: str, commit: str | None) -> None:
        """Keep a commit from being pruned, or with None let it go."""
        change = f"update {ref}\0{commit}\0\0" if commit else f"delete {ref}\0\0"
        # Git would go on after a cancellation, and race with the clean-up that follows it.
        with anyio.CancelScope(shield=True):
            async with self._ref_writer.answer_to(f"start\0{change}commit\0") as answer:
                await answer.receive_until(b"commit: ok\n", LONGEST_ANSWER)

    async def receive(self, source: Path, commit: str, known: Sequence[str]) -> None:
        """Copy from another repository what `commit` adds to the `known` commits, with its LFS content.

        A fetch would go over all of our refs, of which each old task has some. Whether the history is whole
        shows in `keep`, which reads all of it.
        """
        theirs = replace(self.git, env={"GIT_DIR": str(source)})
        revisions = BytesIO("".join(f"{line}\n" for line in (commit, "--not", *known)).encode())
        with SpooledTemporaryFile(_MOST_IN_MEMORY, dir=str(source)) as pack:
            await theirs.stream("pack-objects", "--quiet", "--revs", "--stdout", stdin=revisions, into=pack)
            require_room(self.git_dir, pack.tell())
            pack.seek(0)
            count = int.from_bytes(pack.read(12)[8:])
            pack.seek(0)
            command = ("unpack-objects", "-q") if count <= MOST_LOOSE else ("index-pack", "--stdin")
            await self.git.stream(*command, stdin=pack)
        await self.lfs.adopt(source, commit, self._tip_ref)

    async def keep(self, commit: str, base: str, ref: str) -> Scrubbed:
        """Put work under `ref`, without its secrets. No work gets a ref of the factory's in another way."""
        scrubbed = await self._scrubber.scrub(commit, base)
        await self.pin(ref, scrubbed.commit)
        return scrubbed

    async def share(self, ref: str) -> None:
        """Let the other workers have some saved work, if there can be others."""
        if self._shared and self.remote:
            await self.push(ref, ref)

    async def shared_refs(self, *patterns: str) -> dict[str, str]:
        """Those that the workers have put on the remote, each with its commit."""
        if not (self._shared and self.remote):
            return {}
        lines = (await self.git("ls-remote", "--refs", self.remote, *patterns)).splitlines()
        return {ref: commit for commit, ref in map(str.split, lines)}

    async def push(self, commit: str, ref: str) -> None:
        """Push a commit, after its LFS content. A branch takes none whose content is missing."""
        assert self.remote
        await self.lfs.upload(commit, self._tip_ref, complete=ref.startswith("refs/heads/"))
        flags = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
        await self._locking("push", *flags, self.remote, f"{commit}:{ref}")

    async def obtain(self, work: str, ref: str | None) -> bool:
        """Whether `work` is here, after asking the remote for `ref` and its LFS content if need be."""
        if not await self._has(work):
            if self.remote and ref:
                with suppress(GitError):
                    async with self._fetching:
                        await self._locking(*FETCH, self.remote, f"{ref}:{ref}")
            if not await self._has(work):
                return False
        if self.remote:
            await self.lfs.obtain(work, self._tip_ref)
        return True

    async def _has(self, name: str) -> bool:
        return await self.objects.find(name) is not None
