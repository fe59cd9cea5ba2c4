"""What this machine offers: a sandbox, programs, and a way to reach a model."""

import os
import re
import shutil
from collections.abc import AsyncIterator, Generator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from treadle import Api, Builtin, Claude, Engine, Gemini, Sandbox, SetupError, sandbox_problem
from treadle.backends import SUGGESTED_MODELS, Backend

Kind = Literal["bwrap", "landlock"]
KINDS: tuple[Kind, ...] = ("bwrap", "landlock")


@dataclass(frozen=True, kw_only=True)
class Choice:
    backend: str = "builtin"
    model: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    why: str
    ready: bool = True


@asynccontextmanager
async def bare_api(cwd: Path, *plugins: object) -> AsyncIterator[Api]:
    """Of an engine that has no other plugin, and that leaves nothing in `cwd`."""
    with TemporaryDirectory(prefix="treadle-") as run_dir:
        async with Engine(plugins, run_dir=run_dir, cwd=cwd) as engine:
            yield engine.api


async def working_sandbox(kinds: Iterable[Kind] = KINDS) -> tuple[Kind | None, str]:
    """The first kind that works, and what is wrong with those before it."""
    problems: list[str] = []
    for kind in kinds:
        if not (problem := await sandbox_problem(kind)):
            return kind, "; ".join(problems)
        problems.append(f"{kind}: {problem}")
    return None, "; ".join(problems)


async def missing_programs(api: Api, commands: Iterable[str]) -> list[str]:
    """The first words of these commands that the shell does not know. Paths and own PATHs are not judged."""
    firsts = (re.match(r"\s*(?:(?!PATH=)\w+=[^\s'\"]*\s+)*(\w[\w.+-]*)(?=\s|$)", line) for line in commands)
    names = dict.fromkeys(first[1] for first in firsts if first)
    script = 'for name; do command -v "$name" > /dev/null || echo "$name"; done'
    return (await api.process.run(["sh", "-c", script, "sh", *names])).stdout.split()


def choose_backend(env: Mapping[str, str]) -> Choice:
    """The first that is installed and signed in."""
    if claude_has_key(env):
        return Choice(backend="claude", why="Claude Code, which signs in from the environment.")
    if _is_ready(Claude(tools="engine"), None, env) and claude_has_login(env):
        why = "Claude Code, with your login. A sandbox hides that, so the engine runs the tools."
        return Choice(backend="claude", options={"tools": "engine"}, why=why)
    if _is_ready(Gemini(), None, env):
        return Choice(backend="gemini", why="Gemini CLI, with GEMINI_API_KEY.")
    for model in SUGGESTED_MODELS:
        if _is_ready(Builtin(), model, env):
            return Choice(model=model, why="The engine's own loop, with your API key.")
    if shutil.which("opencode", path=env.get("PATH")):
        why = 'opencode. Name a model as "PROVIDER/MODEL": `opencode models` lists them.'
        return Choice(backend="opencode", why=why, ready=False)
    why = "No agent CLI or API key is ready to use. Name a model, or sign in to a CLI and name that."
    return Choice(why=why, ready=False)


def claude_has_key(env: Mapping[str, str]) -> bool:
    return _is_ready(Claude(), None, env, Sandbox(kind="bwrap"))  # no login reaches into a sandbox


def claude_has_login(env: Mapping[str, str]) -> bool:
    """Judged by the file's presence. It is never opened."""
    folder = env.get("CLAUDE_CONFIG_DIR") or Path(env.get("HOME") or Path.home(), ".claude")
    return os.path.isfile(Path(folder, ".credentials.json"))  # noqa: PTH113 (pathlib's can raise)


def _is_ready(
    backend: Backend, model: str | None, env: Mapping[str, str], sandbox: Sandbox | None = None
) -> bool:
    try:
        backend.check(model, env, sandbox)
    except SetupError:
        return False
    return True


def no_moves(prompt: str) -> Generator[Any, str, None]:
    """A script, with which a backend asks for no sign-in."""
    yield from ()
