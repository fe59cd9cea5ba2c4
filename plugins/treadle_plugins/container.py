"""Runs agents, and the commands that have a slot, inside a container that is already running."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import orjson

from treadle import (
    AgentSpawn,
    Api,
    Completed,
    ContainerSpec,
    Next,
    ProcessError,
    ProcessRun,
    Sandbox,
    SessionStart,
    SetupError,
    ToolCall,
    ToolResult,
    Verdict,
    on,
)
from treadle_plugins.slot_guard import slot_of

NOTE = "In a container, a shell command can write to every mount that is not read-only, not only to its slot."


@dataclass
class Container:
    """Runs agents and gates inside a long-lived docker or podman container."""

    plugin_name: ClassVar = "container"
    plugin_provides: ClassVar = ("walls",)
    """Commands run inside walls of this plugin's making, so no other needs to raise any."""

    name: str
    runtime: str = "docker"
    mounts: Mapping[str | Path, str | Path] = field(default_factory=dict)
    env: Sequence[str] = ()
    cli: str | None = None
    config_dir: str | Path | None = None

    @on("session.start")
    async def check(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if isinstance(self.env, str) or not all(name.isidentifier() for name in self.env):
            raise SetupError('container: env lists the names of variables, such as env = ["CI"]')
        if not self.mounts:
            raise SetupError(
                'container: mounts must say where the slots are: mounts = { "/host" = "/inside" }'
            )
        for path in (*self.mounts.values(), *filter(None, [self.config_dir])):
            if not Path(path).is_absolute():
                raise SetupError(f"container: a path inside must be absolute, and {str(path)!r} is not")
        spec = self._spec(api)
        await _compare_with_reality(api, spec)
        for note in api.agent.check(sandbox=_joined(Sandbox(), spec)):
            api.session.tell(note)
        await next(e)

    @on("agent.spawn")
    async def contain_agent(self, api: Api, e: AgentSpawn, next: Next[AgentSpawn, Verdict]) -> Verdict:
        spec = self._spec(api)
        if e.resume or (e.parent_id and e.sandbox and e.sandbox.container == spec):
            return await next(e)
        # `slot-guard` may be further in, and not yet have read the slot from the prompt.
        slot = slot_of(e) if api.session.provides("slots") else e.slot
        folder = Path(os.path.realpath(api.session.cwd / (slot or e.cwd or "")))
        if problem := _unfit(folder, spec):
            return Verdict(deny=f"container: {problem}")
        sandbox = _joined(e.sandbox or Sandbox(), spec)
        sandbox = sandbox.allowing(writable=[] if e.read_only else [folder], pass_env=self.env)
        instructions = e.instructions
        if (inside := spec.mounted(folder)) != folder:
            where = f"Shell commands run in a container, where {folder} is called {inside}."
            instructions = f"{instructions}\n\n{where}".lstrip()
        return await next(replace(e, sandbox=sandbox, instructions=instructions))

    @on("process.run")
    async def contain_command(self, api: Api, e: ProcessRun, next: Next[ProcessRun, Completed]) -> Completed:
        if e.slot is None:
            return await next(e)
        return await next(replace(e, sandbox=_joined(e.sandbox or Sandbox(), self._spec(api))))

    @on("tool.call", tool=("Read", "Write", "Edit", "Glob", "Grep"))
    async def to_host_paths(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        """The engine's file tools run on the host, and a model repeats the paths that its shell printed."""
        key = "path" if e.tool in ("Glob", "Grep") else "file_path"
        given, spec = e.input.get(key), self._spec(api)
        if isinstance(given, str) and given.startswith("/") and "\0" not in given:
            host = None if spec.mounted(Path(given)) else Sandbox(container=spec).outside(Path(given))
            if host and host != Path(given):
                e = replace(e, input={**e.input, key: str(host)})
        return await next(e)

    def _spec(self, api: Api) -> ContainerSpec:
        mounts = self.mounts.items()
        return ContainerSpec(
            name=self.name,
            runtime=self.runtime,
            mounts={api.session.cwd / Path(host).expanduser(): Path(inside) for host, inside in mounts},
            env=tuple(self.env),
            cli=self.cli,
            config_dir=Path(self.config_dir) if self.config_dir else None,
        )


def _joined(sandbox: Sandbox, spec: ContainerSpec) -> Sandbox:
    sandbox = replace(sandbox, container=spec, note=NOTE)
    if spec.config_dir is None:
        return sandbox
    names = (spec.config_dir, sandbox.outside(spec.config_dir) or spec.config_dir)
    return replace(sandbox, hidden=tuple(dict.fromkeys((*sandbox.hidden, *names))))


async def _compare_with_reality(api: Api, spec: ContainerSpec) -> None:
    """With a wrong mount, the gate would judge other files than the agent's."""
    try:
        done = await api.process.run([spec.runtime, "container", "inspect", "--", spec.name], timeout=60)
    except ProcessError as error:
        raise SetupError(f'container: {error}. Is runtime right? It is "docker" or "podman".') from None
    if done.exit_code:
        why = done.stderr.strip() or "it does not answer"
        raise SetupError(f"container: {spec.runtime} cannot find {spec.name!r}: {why}")
    found = orjson.loads(done.stdout)[0]
    if not found["State"]["Running"] or found["State"]["Paused"]:
        verb = "unpause" if found["State"]["Paused"] else "start"
        raise SetupError(f"container: {spec.name!r} is not running. Run: {spec.runtime} {verb} {spec.name}")
    sources = {Path(mount["Destination"]): Path(mount["Source"]) for mount in found["Mounts"]}
    for host, inside in spec.mounts.items():
        point = next((point for point in (inside, *inside.parents) if point in sources), None)
        source = point and (sources[point] / inside.relative_to(point)).resolve()
        if source != host:
            raise SetupError(
                f"container: mounts says that {host} is at {inside}, but {spec.name!r} has "
                f"{source or 'nothing'} mounted there. Create it with: --volume {host}:{inside}"
            )


def _unfit(folder: Path, spec: ContainerSpec) -> str | None:
    if spec.mounted(folder) is None:
        return f"{folder} is under none of the mounts ({', '.join(map(str, spec.mounts))})."
    for store in _borrowed(folder):
        if spec.mounted(store) != store:
            return (
                f"{folder} borrows git objects from {store}, so git inside needs that at the same path. "
                f'Create the container with --volume {store}:{store}, and add "{store}" = "{store}" to '
                "mounts. For a `git clone --shared` slot, the volume can be read-only."
            )
    return None


def _borrowed(slot: Path) -> Iterator[Path]:
    """The folders that a slot's git data names by absolute path: a worktree's, and its alternates."""
    folders = [slot / ".git/objects"]
    for line in _lines(slot / ".git"):
        if (own := Path(line.removeprefix("gitdir: "))).is_absolute():
            shared = Path(os.path.normpath(own.joinpath(*_lines(own / "commondir"))))
            yield shared
            folders.append(shared / "objects")
    for folder in folders:
        for store in map(Path, _lines(folder / "info/alternates")):
            if store.is_absolute() and store not in folders:
                yield store
                folders.append(store)


def _lines(file: Path) -> list[str]:
    if not os.path.isfile(file):  # noqa: PTH113 (pathlib's raises for what it may not look at)
        return []
    with file.open("rb") as opened:
        return os.fsdecode(opened.read(1 << 16)).splitlines()
