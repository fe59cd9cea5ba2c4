"""Git LFS content, which git's own fetch and push leave behind."""

import os
import re
import shutil
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from treadle_plugins.factory.disk import require_room
from treadle_plugins.git import Git, GitError, in_groups, is_id, shown
from treadle_plugins.git_objects import ObjectReader

_POINTER = re.compile(
    r"^([0-9a-f]+) blob \d+\nversion https://git-lfs\.github\.com/spec/v1\n"
    r"(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize [1-9]",
    re.MULTILINE,
)
# A pointer is smaller than 1 KiB, so this many fit in a command's output, and in its arguments.
_BATCH = 1500


class Lfs:
    """Owns what goes into and out of one repository's LFS store. Without LFS, nothing here runs git-lfs."""

    def __init__(
        self, git: Git, git_dir: Path, remote: str | None = None, objects: ObjectReader | None = None
    ) -> None:
        self._git, self._git_dir, self._remote = git, git_dir, remote
        self._store: Path | None = None
        self._objects = objects or ObjectReader(git)
        self._last_answer: tuple[str, bool] | None = None

    async def used_by(self, commit: str) -> bool:
        """Whether the attributes of `commit` put anything in LFS."""
        if self._last_answer and is_id(commit):
            asked, is_used = self._last_answer
            with suppress(GitError):  # That commit may have been pruned.
                differences = await self._objects.differences(asked, commit)
                if not any(one.path.endswith(".gitattributes") for one in differences):
                    self._last_answer = commit, is_used
                    return is_used
        grep = ("grep", "--quiet", "-E", r"^[^#].*[[:space:]]filter=lfs([[:space:]]|$)", commit)
        code = (await self._git.run(*grep, "--", ":(glob)**/.gitattributes", ok=range(256))).exit_code
        if code <= 1 and is_id(commit):
            self._last_answer = commit, code == 0
        return code == 0

    async def adopt(self, source: Path, commit: str, known: str) -> None:
        """Copy from the repository `source` the content that `commit` and its history add to `known`."""
        if not (stores := [store for store in _stores(source, self._git_dir) if _is_filled(store)]):
            return
        ours = await self.store()
        for oid in set((await self._pointers(commit, known)).values()):
            for store in stores:
                if not place_in(ours, oid).exists():
                    await anyio.to_thread.run_sync(_copy_if_genuine, store, ours, oid)

    async def download(self, *commits: str) -> str:
        """Fetch what the files of these commits lack. Gives the error, if some of it did not come."""
        remotes = (await self._git("remote")).split("\n")
        if not (remote := self._remote or ("origin" if "origin" in remotes else remotes[0])):
            return ""
        try:
            await self._git("lfs", "fetch", self._address(remote, remotes), *commits)
        except GitError as error:
            return str(error)
        return ""

    async def obtain(self, work: str, known: str) -> None:
        """Fetch the content of saved work, with its branches and stashes. A slot names what did not come."""
        if await self._matters(work) and await self._missing(work, known):
            commits = await self._git("rev-list", f"--max-count={_BATCH}", work, "--not", known)
            await self.download(*commits.split())

    async def upload(self, commit: str, known: str, *, complete: bool) -> None:
        """Send the content that `commit` adds to `known`. With `complete`, a gap is a `GitError`."""
        assert self._remote
        if not await self._matters(commit):
            return
        if complete and (names := await self.lacking(known, commit)):
            raise GitError(f"Git LFS has no content for: {', '.join(map(shown, names[:10]))}")
        store, pointers = await self.store(), await self._pointers(commit, known)
        stored = sorted({oid for oid in pointers.values() if place_in(store, oid).exists()})
        for oids in in_groups(stored, _BATCH):
            remote = self._address(self._remote, (await self._git("remote")).split("\n"))
            await self._git("lfs", "push", "--object-id", remote, *oids)

    async def lacking(self, base: str, commit: str) -> list[str]:
        """The files that `commit` changes to a pointer whose content is neither here nor on the remote."""
        if not (await self._matters(commit) and await self._missing(commit, base)):
            return []
        await self.download(commit)
        blobs = await self._missing(commit, base)
        return [one.path for one in await self._objects.differences(base, commit) if one.new_id in blobs]

    async def _matters(self, commit: str) -> bool:
        return _is_filled(await self.store()) or await self.used_by(commit)

    async def _missing(self, commit: str, known: str) -> set[str]:
        store, pointers = await self.store(), await self._pointers(commit, known)
        return {blob for blob, oid in pointers.items() if not place_in(store, oid).exists()}

    async def _pointers(self, commit: str, known: str) -> dict[str, str]:
        """The content's id for each pointer's blob that `commit` and its history add to `known`."""
        small = ("--filter=blob:limit=1024", "--filter=object:type=blob", "--filter-provided-objects")
        blobs = await self._git("rev-list", "--objects", "--no-object-names", *small, commit, "--not", known)
        pointers: dict[str, str] = {}
        for batch in in_groups(blobs.split(), _BATCH):
            pointers.update(_POINTER.findall(await self._git("cat-file", "--batch", stdin="\n".join(batch))))
        return pointers

    async def store(self) -> Path:
        if self._store is None:
            storage = await self._git.ask("config", "lfs.storage") or "lfs"
            self._store = self._git_dir / storage / "objects"
        return self._store

    def _address(self, remote: str, names: list[str]) -> str:
        """Git takes a folder's path for a remote, but git-lfs wants a URL."""
        if remote in names or not (folder := self._git.cwd / remote).is_dir():
            return remote
        return folder.resolve().as_uri()


def _stores(source: Path, ours: Path) -> list[Path]:
    """The LFS stores of a repository, and of the others whose objects it borrows."""
    alternates = source / "objects/info/alternates"
    lines = alternates.read_bytes().splitlines() if alternates.exists() else []
    others = (Path(os.path.realpath(source / "objects" / os.fsdecode(line))).parent for line in lines)
    return [git_dir / "lfs/objects" for git_dir in (source, *others) if git_dir != ours]


def _is_filled(store: Path) -> bool:
    try:
        return any(store.glob("*/*/*"))
    except OSError:
        return False


def place_in(store: Path, oid: str) -> Path:
    return store / oid[:2] / oid[2:4] / oid


def _copy_if_genuine(source: Path, store: Path, oid: str) -> None:
    """An agent can write `source`, so a file there counts only if it has the hash that it is named after."""
    theirs, ours = place_in(source, oid), place_in(store, oid)
    if not (os.access(theirs, os.R_OK) and theirs.is_file()):
        return
    try:
        ours.parent.mkdir(parents=True, exist_ok=True)
        require_room(store, theirs.stat().st_size)
        with TemporaryDirectory(dir=store.parent) as folder:
            draft = Path(shutil.copyfile(theirs, Path(folder, oid)))
            with draft.open("rb") as file:
                if file_digest(file, "sha256").hexdigest() == oid:
                    os.fsync(file.fileno())
                    draft.replace(ours)
    except OSError as error:
        raise GitError(f"cannot keep Git LFS content in {store}: {error}") from None
