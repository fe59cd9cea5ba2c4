"""Starting a hook's process: its variables, its folders, and what it adds to its slot's sandbox."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path

from treadle import Api, Completed, ProcessError, ProcessRun, Sandbox, TempFolder
from treadle_plugins.command_hooks.homes import furnish, needs_own_home
from treadle_plugins.command_hooks.settings import Hook

_additions: ContextVar[Sandbox | None] = ContextVar("additions", default=None)


def with_additions(e: ProcessRun) -> ProcessRun:
    """A command of the `Launcher`'s, with what it needs added to whatever sandbox the others give it."""
    additions = _additions.get()
    return e if additions is None else replace(e, sandbox=additions.over(e.sandbox or Sandbox()))


@dataclass(frozen=True, kw_only=True)
class Workplace:
    """Where an agent works, and so where its hooks run."""

    cwd: Path
    slot: Path | None
    read_only: bool
    env: Mapping[str, str]


@dataclass
class Launcher:
    """Owns the hooks' folders under `folder`, and remembers what sandbox a command with a slot gets."""

    api: Api
    folder: Path
    _slot_sandbox: Sandbox | None = field(default=None, init=False)
    _furnished: set[Path] = field(default_factory=set, init=False)

    async def slot_sandbox(self) -> Sandbox:
        """Found by a dry run, because an agent has no sandbox yet when its first hooks run."""

        async def note_sandbox(e: ProcessRun) -> Completed:
            self._slot_sandbox = e.sandbox or Sandbox()
            return Completed(exit_code=0)

        if self._slot_sandbox is None:
            with TempFolder() as slot:
                await self.api.emit(ProcessRun(argv=["true"], cwd=Path(slot), slot=Path(slot)), note_sandbox)
        return self._slot_sandbox or Sandbox()

    async def sandbox_at(self, place: Workplace) -> Sandbox:
        return await self.slot_sandbox() if place.slot else Sandbox()

    async def run_hook(self, hook: Hook, place: Workplace, stdin: str) -> Completed:
        """Raises `ProcessError` if the hook cannot start."""
        sandbox = await self.sandbox_at(place)
        try:
            own = self._own_folders(hook, sandbox)
        except OSError as error:
            raise ProcessError(f"the folder for its files cannot be made: {error}") from None
        paths = {"CLAUDE_PROJECT_DIR": place.slot or self.api.session.cwd, **own}
        additions = Sandbox(writable=tuple(own.values()))
        if hook.plugin:
            # An installed plugin lies under ~/.claude, which the guard hides.
            additions = replace(additions, visible=(hook.plugin.root,))
            paths["CLAUDE_PLUGIN_ROOT"] = hook.plugin.root
        if "HOME" in own and self.api.env.get("CLAUDE_CONFIG_DIR"):
            paths["CLAUDE_CONFIG_DIR"] = own["HOME"] / ".claude"
        argv = ["sh", "-c", hook.command]
        if hook.args is not None:
            argv = [hook.command, *hook.args]
            for name in filter(lambda name: name.startswith("CLAUDE_"), paths):
                inside = additions.over(sandbox).inside(paths[name]) or paths[name]
                argv = [word.replace(f"${{{name}}}", str(inside)) for word in argv]
        place = replace(place, env={**place.env, **{name: str(path) for name, path in paths.items()}})
        return await self.run(argv, place, stdin=stdin, timeout=hook.timeout, additions=additions)

    async def run(
        self,
        argv: Sequence[str],
        place: Workplace,
        *,
        stdin: str | bytes | None = None,
        timeout: float = 60,
        additions: Sandbox | None = None,
    ) -> Completed:
        is_confined = (await self.sandbox_at(place)).kind != "none"
        token = _additions.set(additions if is_confined else None)
        try:
            # A command may write its slot, so a read-only agent's hook gets an empty one.
            with TempFolder() if place.slot and place.read_only else nullcontext(place.slot) as slot:
                return await self.api.process.run(
                    argv, cwd=place.cwd, slot=slot, env=place.env, stdin=stdin, timeout=timeout
                )
        finally:
            _additions.reset(token)

    def _own_folders(self, hook: Hook, sandbox: Sandbox) -> dict[str, Path]:
        """The folders that a hook may write, by the variables that name them. No two plugins share one."""
        folders = {}
        if hook.plugin is None:
            # A hook such as `npm test` runs the agent's code, which must not reach the home of a guard.
            top = self.folder / "settings" / sha256(hook.command_line.encode()).hexdigest()[:12]
        else:
            top = self.folder / "plugins" / hook.plugin.key
            folders["CLAUDE_PLUGIN_DATA"] = top / "data"
            (top / "data").mkdir(mode=0o700, parents=True, exist_ok=True)
        real_home = Path(self.api.env.get("HOME") or Path.home())
        if needs_own_home(real_home, sandbox):
            home = folders["HOME"] = top / "home"
            if home not in self._furnished or not home.is_dir():
                furnish(home, real_home, sandbox)
                self._furnished.add(home)
        return folders
