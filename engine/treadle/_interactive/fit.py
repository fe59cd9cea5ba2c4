"""Which of the configured plugins fit a person's session, and what to say about those that fit in part."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from treadle._engine.config import FILE, Config
from treadle._engine.engine import Engine
from treadle._errors import SetupError, unknown
from treadle._events.declare import spec_of
from treadle._events.events import ENGINE_EVENTS, ModelRequest, NetworkConnect

_PROJECT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_FOR_TASKS = ("factory", "forge", "notify", "protect")
_NEVER_RAISED = (ModelRequest, NetworkConnect)


def fitted(
    config: Config, without: Sequence[str], settings_files: Collection[Path]
) -> tuple[Config, list[str]]:
    """The configuration to run with, and notes for the person. Raises `SetupError`."""
    if not (config.cwd / FILE).exists():
        found = next((folder for folder in config.cwd.parents if (folder / FILE).exists()), None)
        advice = f"Start it in {found}." if found else "Write one with `treadle init`."
        raise SetupError(f"{config.cwd} has no {FILE}, so no plugin would guard the session. {advice}")
    for name in without:
        if name not in config.plugins:
            raise SetupError(f"--without: {unknown('plugin', name, config.plugins)}")
    config = replace(config, blocked=(*config.blocked, *without))
    plugins = config.unblocked()
    if "container" in plugins:
        raise SetupError(
            "Claude Code would run on this machine, and not in the container that treadle.toml names. "
            "If you mean that, run `treadle claude --without container`."
        )
    notes = [] if plugins else [f"{FILE} names no plugin, so calls are recorded and nothing guards them."]
    hooks = plugins.get("command-hooks")
    # An option that is wrong is left for the plugin to name.
    if hooks is not None and isinstance(names := hooks.get("files") or _PROJECT_SETTINGS, list | tuple):
        files = [config.cwd / os.path.expanduser(str(name)) for name in names]  # noqa: PTH111
        shared = [path for path in files if path in settings_files]
        if shared == files and not hooks.get("plugins"):
            config = replace(config, blocked=(*config.blocked, "command-hooks"))
            notes.append(
                "command-hooks is left out, as Claude Code runs those hooks itself, by its own rules."
            )
        else:
            for path in filter(Path.exists, shared):
                notes.append(f"Hooks in {path} run twice: in Claude Code and in command-hooks.")
    if "gate" in plugins:
        notes.append(
            "The gate runs each time Claude finishes. `treadle claude --without gate` leaves it out."
        )
    if str(config.model).startswith("script:"):
        notes.append(f"Claude Code uses your own model and sign-in, and not the script in {FILE}.")
    return config, notes


def idle_notes(engine: Engine, plugins: Sequence[str]) -> Iterator[str]:
    """Names the hooks that this session never reaches, and the plugins that have no other."""
    manager = engine._manager
    raised = [event for event in ENGINE_EVENTS if event not in _NEVER_RAISED]
    reached = {(hook.plugin, hook.name) for event in raised for hook in manager.hooks_on(spec_of(event))}
    for spec in map(spec_of, _NEVER_RAISED):
        for hook in manager.hooks_on(spec):
            if (hook.plugin, hook.name) not in reached:
                yield f"{hook.plugin}: {hook.name} never runs for your session, which has no {spec.name}."
    for_tasks = {name for name in plugins if name in _FOR_TASKS}
    for spec in manager.specs.values():
        if spec.name.startswith(("task.", "factory.")):
            for_tasks |= {hook.plugin for hook in manager.hooks_on(spec)} - {plugin for plugin, _ in reached}
    if for_tasks:
        yield f"Only tasks pass these plugins, and your session does not: {', '.join(sorted(for_tasks))}."
