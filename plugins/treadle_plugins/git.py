"""The one git wrapper."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import IO, TypeVar

import anyio

from treadle import Api, Child, Completed, ProcessError, TreadleError, printable

K = TypeVar("K")
V = TypeVar("V")

REMEMBERED = 256
TIMEOUT = 600
OLDEST_GIT = (2, 38)
# Hooks may be files of the repository, which agents write. Nobody is there to type a password.
_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
_ENV = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


class GitError(TreadleError):
    """A git command failed. The message has what git said."""


def shown(name: str | Path) -> str:
    """A file's name as one line that a person, a model or a database can take, such as `caf\\xe9.log`."""
    text = str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")
    return printable(text.replace("\r", r"\r").replace("\n", r"\n"))


def path_line(path: str | Path) -> str:
    """A path as git reads it on stdin, whatever it holds."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"\n'


def is_id(name: str) -> bool:
    """Whether it is an object's whole id. What is known of one never goes out of date."""
    return re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", name) is not None


def object_format(id: str | bytes) -> str:
    """The hash that made this id, as git and `hashlib` both call it."""
    return "sha1" if len(id) == 40 else "sha256"


def in_groups(words: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    """For more than one command or one request can take."""
    return (words[at : at + size] for at in range(0, len(words), size))


def remember(answers: dict[K, V], question: K, answer: V) -> None:
    """Only the latest answers are kept."""
    answers[question] = answer
    if len(answers) > REMEMBERED:
        del answers[next(iter(answers))]


@cache
def _detaching() -> tuple[str, ...]:
    return (
        ("setsid", "--wait", "timeout", "590") if shutil.which("setsid") and shutil.which("timeout") else ()
    )


@dataclass(frozen=True)
class Git:
    """Runs git in `cwd`, and with a `slot` inside that slot's sandbox.

    Its output loses no byte, so a name in it can go back to git. For anybody else, it needs `shown`.
    """

    api: Api
    cwd: Path
    slot: Path | None = None
    settings: Sequence[str] = ()
    """Each as `name=value`."""
    env: Mapping[str, str] = field(default_factory=dict)
    detached: bool = False
    """Let git finish even if this process is killed, so that it leaves no lock and no half-moved checkout."""

    async def __call__(self, *args: str | Path, stdin: str | None = None) -> str:
        """The output, without its last newline. Raises `GitError` unless git succeeds."""
        return (await self.run(*args, stdin=stdin)).stdout.removesuffix("\n")

    async def ask(self, *args: str | Path) -> str | None:
        """The output, or None if git says no, by failing."""
        done = await self.run(*args, ok=range(256))
        return None if done.exit_code else done.stdout.removesuffix("\n")

    async def names(self, *args: str | Path) -> list[str]:
        """The entries of an output that `-z` has separated."""
        output = (await self.run(*args)).stdout
        return os.fsdecode(output.encode(errors="surrogateescape")).split("\0")[:-1]

    async def run(self, *args: str | Path, stdin: str | None = None, ok: Sequence[int] = (0,)) -> Completed:
        """Raises `GitError` unless the exit code is in `ok` and the output is whole."""
        argv, env = self._argv(args), {**_ENV, **self.env}
        data = None if stdin is None else stdin.encode(errors="surrogateescape")
        done = await self.api.process.run(
            argv, cwd=self.cwd, slot=self.slot, env=env, stdin=data, lossless=True
        )
        if done.timed_out or done.dropped:
            raise GitError(f"git {args[0]} {'timed out' if done.timed_out else 'printed too much'}")
        if done.exit_code not in ok:
            raise GitError(f"git {args[0]} failed: {(done.stderr or printable(done.stdout)).strip()[-2000:]}")
        return done

    async def output(self, *args: str) -> bytes:
        """All of it, however long. Raises `GitError`."""
        await self.stream(*args, into=(buffer := BytesIO()))
        return buffer.getvalue()

    async def stream(self, *args: str, stdin: IO[bytes] | None = None, into: IO[bytes] | None = None) -> None:
        """For more than `run` takes or gives. All of `stdin` goes first. Raises `GitError`."""
        with anyio.move_on_after(TIMEOUT):
            async with self.start(*args) as child:
                with suppress(anyio.BrokenResourceError):
                    while stdin and (chunk := stdin.read(1 << 16)):
                        await child.stdin.send(chunk)
                child.stdin.close()
                async for chunk in child.stdout:
                    if into:
                        into.write(chunk)
                if await child.wait():
                    raise await failure_of(child, args[0])
                return
        raise GitError(f"git {args[0]} timed out")

    def start(self, *args: str) -> AbstractAsyncContextManager[Child]:
        """A git that goes on running, which it cannot do in a slot."""
        assert self.slot is None
        return self.api.process.start(self._argv(args), cwd=self.cwd, env={**_ENV, **self.env}, light=True)

    def _argv(self, args: Sequence[str | Path]) -> list[str | Path]:
        settings = [word for setting in (*_SETTINGS, *self.settings) for word in ("-c", setting)]
        return [*(_detaching() if self.detached else ()), "git", *settings, *args]


async def failure_of(child: Child, command: str) -> GitError:
    code = await child.wait()
    return GitError(f"git {command} failed: {child.stderr_tail().strip()[-2000:] or f'exit code {code}'}")


async def git_problem(api: Api, target: str | None = None) -> str | None:
    """The first thing that the factory would stop at, with its fix."""
    git, wanted = Git(api, api.session.cwd), "{}.{}".format(*OLDEST_GIT)
    try:
        version = await git("version")
    except (ProcessError, GitError):
        return f"git does not run here. Install git {wanted} or newer."
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        return f"{version} is too old. Install git {wanted} or newer."
    try:
        top = await git("rev-parse", "--show-toplevel")
    except GitError as error:
        return "This folder is no git repository. Run: git init" if "not a git" in str(error) else str(error)
    if top != str(api.session.cwd):
        return f"The factory runs at the top of a repository. Run Treadle in {top}."
    if not await git.ask("rev-parse", "--verify", "HEAD"):
        return "The repository has no commit, and slots start from one. Run: git add -A && git commit"
    if not (target or await git("branch", "--show-current")):
        return "No branch is checked out for work to land on. Check one out, or set the factory's target."
    return None
