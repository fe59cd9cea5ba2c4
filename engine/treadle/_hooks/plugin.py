"""What a plugin holds: its name, and its marked functions."""

import inspect
import re
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any


def name_of(plugin: object) -> str:
    if isinstance(name := getattr(plugin, "name", None), str) and name:
        return name
    raw = plugin.__name__.rpartition(".")[2] if isinstance(plugin, ModuleType) else type(plugin).__name__
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", raw)
    return words.strip("_").replace("_", "-").lower()


def functions(plugin: object, marker: str) -> Iterator[tuple[str, Callable[..., Any]]]:
    """The functions that carry `marker`, bound, in the order of their definition. No property is run."""
    spaces = [*map(vars, reversed(type(plugin).__mro__)), getattr(plugin, "__dict__", {})]
    for name in dict.fromkeys(name for space in spaces for name in space):
        raw = inspect.getattr_static(plugin, name)
        if inspect.isroutine(raw) and (hasattr(raw, marker) or hasattr(getattr(raw, "__func__", None), marker)):
            yield name, getattr(plugin, name)
