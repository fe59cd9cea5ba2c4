"""What a plugin holds: its name, and its marked functions."""

import inspect
import re
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from treadle._errors import SetupError


def plugin_name(plugin: object) -> str:
    """Its `name`, else the name of its class or module in kebab case."""
    for attribute in ("plugin_name", "name"):  # the first is for a plugin that has an option called `name`
        if isinstance(name := getattr(plugin, attribute, None), str) and name:
            return name
    raw = plugin.__name__.rpartition(".")[2] if isinstance(plugin, ModuleType) else type(plugin).__name__
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", raw)
    return words.strip("_").replace("_", "-").lower()


def functions(plugin: object, marker: str) -> Iterator[tuple[str, Callable[..., Any]]]:
    """The functions that carry `marker`, bound, in the order of their definition. No property is run."""
    spaces = [*map(vars, reversed(type(plugin).__mro__)), getattr(plugin, "__dict__", {})]
    for name in dict.fromkeys(name for space in spaces for name in space):
        if _marked(inspect.getattr_static(plugin, name), marker):
            yield name, getattr(plugin, name)
        elif any(_marked(space.get(name), marker) for space in spaces):
            raise SetupError(
                f"plugin {plugin_name(plugin)}: {name} overrides a hook or a tool, and would switch it off. "
                "Give it the decorator again."
            )


def is_plugin(candidate: object) -> bool:
    """Whether an object, a module or a class brings anything to an engine."""
    members = (inspect.getattr_static(candidate, name, None) for name in dir(candidate))
    return any(
        _marked(member, "__treadle_hooks__") or _marked(member, "__treadle_tool__") for member in members
    ) or any(isinstance(getattr(candidate, name, None), list | tuple) for name in ("backends", "events"))


def _marked(member: object, marker: str) -> bool:
    return inspect.isroutine(member) and (
        hasattr(member, marker) or hasattr(getattr(member, "__func__", None), marker)
    )
