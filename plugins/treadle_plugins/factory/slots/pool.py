"""Slots: a clone for each attempt and each merge gate, whose work is saved before it is removed.

ROOT/NAME/repo       the slot itself
ROOT/NAME/saved.git  where its work is committed, for the main repository to fetch
ROOT/NAME/made       the changes that are not the agent's
ROOT/NAME.json       whose work it holds. Without this file there is nothing to save.
"""

import json
import os
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import anyio

from treadle import Api, SetupError, TreadleError
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import UNFINISHED, Repository
from treadle_plugins.git import Git, GitError

SETUP_TIMEOUT = 1800


@dataclass(frozen=True, kw_only=True)
class Owner:
    task_id: str
    job: str
    ref: str
    base: str
    start: str
    copied: list[str]


@dataclass(frozen=True)
class Saved:
    commit: str
    whole: bool = False
    """Whether the slot held nothing else, not even an ignored file or an empty folder."""


@dataclass(eq=False)
class Slot:
    home: Path
    start: str = ""
    copied: list[str] = field(default_factory=list)
    problem: str = ""
    """The `setup` command that failed, with its output."""
    owner: Owner | None = None
    saved: str | None = None

    @property
    def path(self) -> Path:
        return self.home / "repo"

    @property
    def label(self) -> Path:
        return self.home.with_name(f"{self.home.name}.json")


def slots_root(api: Api, options: Options) -> Path:
    """Not under /tmp, because the work in a slot must outlive a reboot."""
    home, checkout = Path(api.env.get("HOME") or Path.home()), api.session.cwd
    default = Path(api.env.get("XDG_STATE_HOME") or home / ".local/state", "treadle/slots")
    given = options.slots_dir or default
    try:
        parent = (checkout / given.expanduser()).resolve()
        if parent.is_relative_to(checkout):
            raise SetupError(f"slots must lie outside the checkout, and {parent} does not. Set slots_dir.")
        nearest = next(folder for folder in (parent, *parent.parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise OSError(f"{nearest} is not a folder that you can write.")
    except (OSError, RuntimeError, ValueError) as error:
        raise SetupError(f"cannot keep slots in {given}. Set slots_dir. {error}") from None
    return parent / sha256(os.fsencode(api.session.state_dir)).hexdigest()[:12]


async def refuse_local_filters(git: Git) -> None:
    """A clone lacks the repository's own settings, so it would commit in the clear what a filter encrypts."""
    query = ("--local", "--includes", "--type=bool", "--get-regexp", r"^filter\..*\.required$")
    for line in (await git.ask("config", *query) or "").splitlines():
        if line.endswith(".required true"):
            raise SetupError(
                f"This repository's own git config requires {line.removesuffix('.required true')}. "
                "Slots would commit files without that filter, so the factory cannot run here."
            )


class Slots:
    """Owns the folders under one root. `on_saved` is told the owner and the commit of each save."""

    def __init__(
        self,
        api: Api,
        options: Options,
        repo: Repository,
        root: Path,
        on_saved: Callable[[Owner, str], Awaitable[object]],
    ) -> None:
        self._api, self._options, self._repo, self._root = api, options, repo, root
        self._on_saved = on_saved

    async def open(self, name: str, start: str) -> Slot:
        """A fresh slot at the commit `start`, with `copy` and `setup` done."""
        slot, repo = Slot(self._root / name, start), self._repo
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        slot.home.mkdir()
        try:
            await repo.pin(_pin(slot), start)
            changed = await self._script(slot, ["open"], repo.git.cwd, repo.git_dir, start, *repo.identity)
            await self._copy(slot)
            slot.problem = await self._set_up(slot)
            if changed or slot.copied or self._options.setup:
                await self.disown(slot)
        except BaseException:
            await self.close(slot)
            raise
        return slot

    def assign(self, slot: Slot, owner: Owner) -> None:
        """From now on the slot holds work, which even a later run will save."""
        slot.owner, draft = owner, slot.home / "owner.json"
        with draft.open("w") as file:
            json.dump(asdict(owner), file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(slot.label)

    def unassign(self, slot: Slot) -> None:
        """From now on nothing in the slot is saved."""
        slot.label.unlink(missing_ok=True)
        slot.owner = None

    async def save(self, slot: Slot) -> Saved:
        """Commit all that the slot holds, under its owner's ref in the main repository."""
        owner = slot.owner
        assert owner
        output = await self._script(slot, ["stage", "save"], owner.start, UNFINISHED, *owner.copied)
        commit, lacking = output.split("\n", 1)
        if commit not in (owner.base, slot.saved):
            commit = await self._repo.keep(slot.home / "saved.git", "refs/heads/treadle", owner.ref)
            try:
                await self._repo.share(owner.ref)
            except GitError as error:
                self._api.session.tell(f"Only this machine has the work of {owner.task_id}: {error}")
            await self._on_saved(owner, commit)
            self._api.observe("task-save", taskId=owner.task_id, ref=owner.ref, commit=commit)
            slot.saved = commit
        return Saved(commit, whole=not lacking)

    async def commit(self, slot: Slot) -> Saved:
        """Save the slot, and move its own HEAD and index to that commit, as a fresh slot would have them."""
        saved, git = await self.save(slot), Git(self._api, slot.path, slot=slot.path)
        moved = await git.ask("--git-dir=.git", "reset", "--quiet", saved.commit, "--") is not None
        return Saved(saved.commit, whole=saved.whole and moved)

    async def disown(self, slot: Slot) -> None:
        """What has changed since the slot was opened or saved is not the agent's work."""
        await self._script(slot, ["stage", "disown"], slot.start, UNFINISHED, *slot.copied)

    async def close(self, slot: Slot) -> None:
        """Save the slot and remove it. If it cannot be saved, it stays, and the error says where."""
        with anyio.CancelScope(shield=True):
            if slot.owner and slot.path.is_dir():
                try:
                    await self.save(slot)
                except TreadleError as error:
                    raise TreadleError(
                        f"The work could not be saved, and stays in {slot.path}: {error}"
                    ) from error
            self.unassign(slot)
            await self._repo.pin(_pin(slot), None)
            await anyio.to_thread.run_sync(shutil.rmtree, slot.home, True)
            if slot.home.exists():  # some tools make their folders read-only
                await self._api.process.run(["chmod", "-R", "u+rwX", slot.home])
                await anyio.to_thread.run_sync(shutil.rmtree, slot.home, True)

    async def salvage(self) -> None:
        """Close the slots that an earlier run has left."""
        for name in sorted({path.name.removesuffix(".json") for path in self._root.glob("*")}):
            slot = Slot(self._root / name)
            try:
                if slot.label.exists():
                    slot.owner = Owner(**json.loads(slot.label.read_bytes()))
                await self.close(slot)
            except (TreadleError, ValueError, TypeError) as error:
                self._api.session.tell(f"The slot {slot.home} is left as it is. {error}")

    async def _copy(self, slot: Slot) -> None:
        for pattern in self._options.copy:
            names = await self._repo.git.names("ls-files", "-z", "--others", "--directory", "--", pattern)
            if not names:
                self._api.session.tell(f"factory: copy names {pattern}, which is no untracked file here.")
            for name in (name.rstrip("/") for name in names):
                source, place = self._repo.git.cwd / name, slot.path / name
                # What the commit has there stays, and a link in it must not lead the copy out of the slot.
                if not os.path.lexists(place) and place.resolve() == place:
                    await anyio.to_thread.run_sync(_copy, source, place)
                    slot.copied.append(name)

    async def _set_up(self, slot: Slot) -> str:
        for command in self._options.setup:
            argv = ["sh", "-c", f"exec 2>&1; {command}"]
            done = await self._api.process.run(argv, slot=slot.path, timeout=SETUP_TIMEOUT)
            if done.exit_code:
                how = "timed out" if done.timed_out else f"ended with exit code {done.exit_code}"
                return f"The setup command `{command}` {how}:\n{(done.stdout + done.stderr).strip()[-8000:]}"
        return ""

    async def _script(self, slot: Slot, names: list[str], *args: str | Path) -> str:
        """Run some of the scripts as one, in the sandbox, where all of the slot's home is writable."""
        script = "".join((files(__package__) / "scripts" / f"{name}.sh").read_text() for name in names)
        name = names[-1]
        done = await self._api.process.run(["sh", "-ec", script, name, *args], slot=slot.home)
        if done.exit_code:
            raise GitError(f"cannot {name} the slot: {done.stderr.strip()[-2000:] or done.exit_code}")
        return done.stdout


def _pin(slot: Slot) -> str:
    return f"refs/treadle/slots/{slot.home.name}"


def _copy(source: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, place, symlinks=True)
    else:
        shutil.copy2(source, place)
