"""What a configuration loads: options, chains and tools."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from treadle._annotations import signature
from treadle._engine.config import Config
from treadle._engine.loading import find_plugin, installed_plugins
from treadle._events.declare import EventSpec, HookFailure
from treadle._events.results import Stop
from treadle._hooks.chain import skip
from treadle._hooks.hook import HookInfo
from treadle._hooks.manager import PluginManager
from treadle._text import printable
from treadle._tools.offered import Tool

Row = Sequence[str]
_REQUIRED = "(required)"
_SECRET = re.compile(r"key|token|secret$|password|authorization", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^/:\s]*:)[^/\s]*(?=@)|(password=)[^&\s]*")


def show(config: Config, more: Sequence[str]) -> None:
    # One of `more` that cannot be made without options is the very one whose options a person wants to see.
    found = {
        name: find_plugin(name, config.cwd, PluginManager())
        for name in more
        if config.including([name]) != config
    }
    unmade = {
        name: cls for name, cls in found.items() if any(row[2] == _REQUIRED for row in _options(cls, {}))
    }
    config = config.including(name for name in more if name not in unmade)
    loaded = config.load_plugins()
    tables = dict(zip(map(id, loaded), config.unblocked().values(), strict=True))
    engine = config.engine(loaded)
    console = Console()
    if not console.is_terminal:
        # No row should wrap, so that grep finds it whole.
        console.width = 200
    for name, plugin in engine._plugins.items():
        given = tables.get(id(plugin), {})
        _plugin(console, name, plugin if isinstance(plugin, ModuleType) else type(plugin), given)
    for name, cls in unmade.items():
        _plugin(console, f"{name} (not loaded: set its required options in treadle.toml)", cls, {})
    if not (config.plugins or unmade):
        console.print("No plugin is loaded. Name one in treadle.toml, or with -p.\n")
    for heading, columns, rows in (
        (
            "Chains, outermost first",
            ("event", "hook", "when", "budget", "on failure"),
            _chains(engine._manager),
        ),
        ("Tools", ("tool", "for", "description"), map(_tool, engine._tools.values())),
        ("Agent types", ("type", "description"), ((n, t.description) for n, t in engine._types.items())),
    ):
        if listed := list(rows):
            _section(console, Text(heading, "bold"), columns, listed)
    if config.blocked:
        console.print(Text(printable(f"Blocked: {', '.join(config.blocked)}")))
    if others := sorted(installed_plugins() - {*config.plugins, *config.blocked, *engine._plugins, *more}):
        console.print(Text(printable(f"Also installed: {', '.join(others)}"), "dim"))


def _section(console: Console, title: Text, columns: Row, rows: Iterable[Row]) -> None:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(title)
    if table.row_count:
        console.print(Padding.indent(table, 2))
    console.print()


def _plugin(console: Console, name: str, source: Any, given: Mapping[str, Any]) -> None:
    """`source` is its class or its module."""
    doc = source.__doc__ or ""
    # @dataclass gives a class with no docstring its signature as one.
    about = "" if doc.startswith(f"{source.__name__}(") else _first_paragraph(doc)
    title = Text.assemble((printable(name), "bold cyan"), "  ", printable(about))
    _section(console, title, ("option", "value", "default"), _options(source, given))


def _first_paragraph(text: str) -> str:
    return " ".join(text.strip().partition("\n\n")[0].split())


def _options(cls: object, given: Mapping[str, Any]) -> Iterator[Row]:
    if not isinstance(cls, type):
        return
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    made = {f.name: f.default_factory() for f in fields if f.init and callable(f.default_factory)}
    for name, parameter in signature(cls).parameters.items():
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            required = parameter.default is parameter.empty
            default = _REQUIRED if required else _spell(made.get(name, parameter.default))
            yield name, _spell(given[name], name) if name in given else "", default


def _spell(value: object, name: str = "") -> str:
    """As `treadle.toml` would have it. People paste this output, so what looks secret is masked."""
    if value is None:
        return "(none)"
    if isinstance(value, re.Pattern):
        return f"/{value.pattern}/"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {_spell(item, str(key))}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | set | frozenset):
        return f"[{', '.join(_spell(item, name) for item in value)}]"
    if isinstance(value, str) and _SECRET.search(name):
        return "[redacted]"
    if isinstance(value, str):
        value = _URL_PASSWORD.sub(r"\1\2[redacted]", value)
    return json.dumps(value, ensure_ascii=False, default=str)


def _chains(manager: PluginManager) -> Iterator[Row]:
    for event, spec in manager.specs.items():
        for place, hook in enumerate(manager.hooks_on(spec), 1):
            yield (
                event if place == 1 else "",
                f"{place}. {hook.plugin}.{hook.name}",
                ", ".join(f"{name} = {_spell(value)}" for name, value in hook.mark.match.items()),
                "none" if hook.mark.budget is None else f"{hook.mark.budget:g} s",
                _on_failure(hook, spec),
            )


def _on_failure(hook: HookInfo, spec: EventSpec) -> str:
    if (catch := hook.mark.catch) is not None:
        return "is skipped" if catch is skip else f"{getattr(catch, '__name__', 'its handler')}() decides"
    if spec.is_notice:
        return "the notice goes on"
    closed = _closed_result(hook, spec)
    return f"{closed}, unless next has run" if spec.acts else closed


def _closed_result(hook: HookInfo, spec: EventSpec) -> str:
    if spec.on_failure is None:
        return "raises HookError"
    result = spec.on_failure(HookFailure(plugin=hook.plugin, hook=hook.name, error=""))
    if isinstance(result, Stop) and result.outcome:
        return f"ends the turn as {result.outcome}"
    return "denies" if getattr(result, "deny", None) else "fails closed"


def _tool(tool: Tool) -> Row:
    required = tool.schema.get("required", ())
    inputs = (name if name in required else f"{name}?" for name in tool.schema.get("properties", ()))
    agents = "all agents" if tool.types is None else ", ".join(tool.types)
    return f"{tool.name}({', '.join(inputs)})", agents, _first_paragraph(tool.description)
