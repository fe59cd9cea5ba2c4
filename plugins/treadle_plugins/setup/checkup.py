"""`treadle doctor`. It starts no agent and calls no model."""

import io
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from treadle import (
    Api,
    Config,
    ContainerSpec,
    Model,
    Sandbox,
    SetupError,
    TreadleError,
    load_backend,
    plugin_name,
    require_extra,
)
from treadle.backends import Backend, Claude, model_warnings
from treadle_plugins import Factory, Forge
from treadle_plugins.git import git_problem
from treadle_plugins.setup.claude_setup import ClaudeSetup
from treadle_plugins.setup.machine import (
    KINDS,
    bare_api,
    claude_has_key,
    claude_has_login,
    missing_programs,
    no_moves,
    working_sandbox,
)
from treadle_plugins.setup.pull_requests import examine_forge

Status = Literal["ok", "note", "FAIL"]
_BACKENDS = ("builtin", "claude", "codex", "gemini", "opencode")
# Starting these only checks their options. Any other plugin might start work, so it is only loaded.
_SAFE_TO_START = (
    "approve",
    "brakes",
    "channel",
    "command-hooks",
    "container",
    "gate",
    "notify",
    "otel",
    "slot-guard",
    "todo",
)
_NOT_RUN = "Set-up and the gate have not been run. To try them in a real slot: treadle doctor --run"
_NEEDED_FOR_A_SLOT = ("git", "sandbox", "gate", "factory", "slot-guard", "container")


@dataclass(frozen=True)
class Finding:
    status: Status
    topic: str
    text: str


async def examine(folder: Path, *, run: bool = False) -> list[Finding]:
    """With `run`, set-up and the gate are run in a slot too."""
    loading, config, plugins = _load(folder)
    named: dict[str, Any] = {plugin_name(plugin): plugin for plugin in plugins}
    confinement, sandbox = await _sandbox(named)
    forges = [plugin for plugin in plugins if isinstance(plugin, Forge)]
    async with bare_api(folder, *forges) as api:  # A forge signs git in.
        findings = [loading, git := await _git(api, named), confinement]
        findings += [finding async for finding in _commands(api, named)]
        if "factory" in named:
            found = _factory(api, named["factory"], git, by_pull_request=bool(forges))
            findings += [finding async for finding in found]
        for forge in forges:
            answers = examine_forge(api, forge, getattr(named.get("factory"), "remote", None))
            findings += [Finding(status, "forge", text) async for status, text in answers]
    backends = [*_backends(config, named, sandbox)]
    findings += backends
    if isinstance(config.model, str):
        warnings = await model_warnings(config.backend, config.model, os.environ)
        findings += (Finding("note", "model", text) for text in warnings)
    findings += await _start(_for_trial(config, backends), named)
    if loading.status != "FAIL":
        unused = ClaudeSetup(folder, os.environ).left_behind(plugins)
        findings += (Finding("note", topic, f"Agents will not get {text}") for topic, text in unused)
    if "gate" in named:
        findings += await _slot(config, named, findings) if run else [Finding("note", "slot", _NOT_RUN)]
    elif run:
        findings.append(Finding("FAIL", "slot", "There is no gate to run."))
    return findings


def _load(folder: Path) -> tuple[Finding, Config, list[object]]:
    """After a failure, the other checks go on with the defaults."""
    try:
        config = Config.read(folder)
        if "factory" in config.plugins:
            # `treadle factory` adds the guard, which changes what the other plugins say.
            config = config.including(["slot-guard"])
        plugins = config.load_plugins()
        config.engine(plugins)
    except TreadleError as error:
        return Finding("FAIL", "config", str(error)), Config(cwd=folder), []
    if not (folder / "treadle.toml").exists():
        return Finding("note", "config", "There is no treadle.toml. Run: treadle init"), config, []
    names = ", ".join(map(plugin_name, plugins)) or "no plugin"
    return Finding("ok", "config", f"treadle.toml loads, with {names}."), config, plugins


async def _git(api: Api, named: dict[str, Any]) -> Finding:
    if problem := await git_problem(api, getattr(named.get("factory"), "target", None)):
        return Finding("FAIL" if "factory" in named else "note", "git", problem)
    return Finding("ok", "git", "This is the top of a repository with a commit.")


async def _sandbox(named: dict[str, Any]) -> tuple[Finding, Sandbox | None]:
    if box := named.get("container"):
        spec = ContainerSpec(name=box.name, runtime=box.runtime, cli=box.cli, config_dir=box.config_dir)
        return Finding("note", "sandbox", f"The container {box.name} takes its place."), Sandbox(
            container=spec
        )
    asked: Any = getattr(named.get("slot-guard"), "sandbox", "auto")
    if asked == "none":
        return Finding("note", "sandbox", "It is switched off, so shell commands can write anywhere."), None
    kind, problems = await working_sandbox(KINDS if asked == "auto" else [asked])
    if kind is None:
        text = (
            f"None works ({problems}). Install bubblewrap and allow user namespaces, or run without one: "
            'sandbox = "none" under [plugins.slot-guard].'
        )
        return Finding("FAIL" if "factory" in named or asked != "auto" else "note", "sandbox", text), None
    text = f"{kind} let a write inside through, and stopped one outside."
    confined = Sandbox(kind=kind) if "slot-guard" in named else None
    return Finding("ok", "sandbox", f"{text} ({problems})" if problems else text), confined


async def _commands(api: Api, named: dict[str, Any]) -> AsyncIterator[Finding]:
    gate, setup = getattr(named.get("gate"), "commands", ()), getattr(named.get("factory"), "setup", ())
    if "factory" in named and "gate" not in named:
        yield Finding("FAIL", "gate", 'The factory needs one. Add [plugins.gate] with commands = ["..."].')
    elif missing := [] if "container" in named else await missing_programs(api, [*setup, *gate]):
        yield Finding("FAIL", "gate", f"Not on PATH: {', '.join(missing)}. Install it, or mend the command.")
    elif gate:
        yield Finding("ok", "gate", "; ".join(gate))


async def _factory(
    api: Api, options: Factory, git: Finding, *, by_pull_request: bool
) -> AsyncIterator[Finding]:
    """Make the checks with which the factory starts."""
    try:
        require_extra("factory", "dbos")
        from treadle_plugins.factory.landing.refusals import push_warning
        from treadle_plugins.factory.repository import Repository
        from treadle_plugins.factory.slots import stale_installs
        from treadle_plugins.factory.slots.clone import Clone
        from treadle_plugins.factory.slots.filters import refuse_broken_filters
        from treadle_plugins.factory.slots.root import slots_root

        slots_root(api, options)
        for advice in stale_installs.warnings(options, api.session.cwd):
            yield Finding("note", "factory", advice)
        if git.status == "ok":
            repo = await Repository.open(api, options)
            with TemporaryDirectory(prefix="treadle-") as scratch:
                await refuse_broken_filters(repo, Clone(api, Path(scratch).resolve()))
            if warning := await push_warning(repo, "treadle/doctor" if by_pull_request else repo.target):
                yield Finding("note", "factory", warning)
    except TreadleError as error:
        yield Finding("FAIL", "factory", str(error))


async def _slot(config: Config, named: dict[str, Any], earlier: Sequence[Finding]) -> list[Finding]:
    if any(one.status == "FAIL" and one.topic in _NEEDED_FOR_A_SLOT for one in earlier):
        return [Finding("note", "slot", "Set-up and the gate have not been run, because of the above.")]
    try:
        require_extra("factory", "dbos")
        from treadle_plugins.setup.rehearsal import rehearse

        tried = await rehearse(config.cwd, named)
    except (TreadleError, OSError) as error:
        return [Finding("FAIL", "slot", f"Set-up and the gate could not be run: {error}")]
    notes = [Finding("note", "slot", text) for text in tried.notes]
    if tried.failure is None:
        return [*notes, Finding("ok", "slot", f"Set-up and the gate pass {tried.where}.")]
    status: Status = "note" if getattr(named.get("factory"), "allow_red", False) else "FAIL"
    return [*notes, Finding(status, "slot", f"It fails {tried.where}. {tried.failure}")]


def _backends(config: Config, named: dict[str, Any], sandbox: Sandbox | None) -> Iterator[Finding]:
    """Only the backend that treadle.toml uses can fail."""
    backends = {name: load_backend(name) for name in _BACKENDS}
    backends |= {one.name: one for plugin in named.values() for one in getattr(plugin, "backends", ())}
    backends |= {name: load_backend(name, options) for name, options in config.backends.items()}
    for name, backend in backends.items():
        if name == config.backend and config != Config(cwd=config.cwd):
            status, text = _backend(backend, config.model, sandbox)
            yield Finding(status, name, f"(in use) {text}")
        else:
            status, text = _backend(backend, None, sandbox)
            yield Finding("ok" if status == "ok" else "note", name, text)


def _backend(backend: Backend, model: Model | None, sandbox: Sandbox | None) -> tuple[Status, str]:
    name, env = backend.name, os.environ
    scripted = str(model).startswith("script:")
    try:
        notes = backend.check(no_moves if scripted else model, env, sandbox)
    except SetupError as error:
        return "FAIL", str(error).removeprefix(f"backend {name}: ")
    if scripted:
        return "ok", f"{model} stands in for the model, so nothing is billed."
    if name == "builtin" and model is None:
        return "FAIL", 'It needs a model, such as model = "anthropic:claude-sonnet-5-5" in treadle.toml.'
    contained = sandbox and sandbox.container and getattr(backend, "tools", "") == "own"
    if isinstance(backend, Claude) and not (contained or claude_has_key(env) or claude_has_login(env)):
        return "note", "No login file or key was found. Run `claude auth login`, or set ANTHROPIC_API_KEY."
    return "ok", " ".join(notes) or "It is installed."


def _for_trial(config: Config, backends: Sequence[Finding]) -> Config:
    """Settings with which an engine starts, and does not repeat what was found about the backend."""
    if any(finding.status == "FAIL" for finding in backends):
        return Config(cwd=config.cwd)
    if config.backend in _BACKENDS:
        return replace(config, model=no_moves)
    return config if config.backend in config.backends else Config(cwd=config.cwd)


async def _start(config: Config, named: dict[str, Any]) -> list[Finding]:
    """What plugins say as they start. Each is first started alone, so that one refusal hides no other."""
    findings, started = [], []
    for name in filter(_SAFE_TO_START.__contains__, named):
        try:
            await _notes(config, [named[name]])
            started.append(named[name])
        except TreadleError as error:
            findings.append(Finding("FAIL", name, str(error).removeprefix(f"{name}: ")))
    return findings + await _notes(config, started)


async def _notes(config: Config, plugins: Sequence[object]) -> list[Finding]:
    records: list[dict[str, Any]] = []
    with TemporaryDirectory(prefix="treadle-") as scratch, redirect_stderr(io.StringIO()):
        options = {"run_dir": scratch, "state_dir": scratch, "on_record": records.append}
        async with config.engine(plugins, **options):
            pass
    return [
        Finding("note", record["plugin"], record["text"].removeprefix(f"{record['plugin']}: "))
        for record in records
        if record["check"] == "note"
    ]
