"""What a plugin holds: its name, and its marked functions."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, partialmethod
from types import MemberDescriptorType, ModuleType
from typing import Any

from treadle._errors import SetupError
from treadle._hooks.marks import HOOKS, Mark, marks, written_in


def plugin_name(plugin: object) -> str:
    """Its `name`, else the name of its class or module in kebab case."""
    # The first is for a plugin that has an option called `name`.
    for attribute in ("plugin_name", "name"):
        if isinstance(name := getattr(plugin, attribute, None), str) and name:
            return name
    raw = plugin.__name__.rpartition(".")[2] if isinstance(plugin, ModuleType) else type(plugin).__name__
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", raw)
    return words.strip("_").replace("_", "-").lower()


def functions(plugin: object, marker: str) -> Iterator[tuple[str, Callable[..., Any]]]:
    """The callables that carry `marker`, bound, in the order of their definition. No property is run."""
    spaces = _namespaces(plugin)
    for name in dict.fromkeys(name for space in spaces for name in space):
        if is_marked(_member(plugin, name), marker):
            yield name, getattr(plugin, name)
        elif any(is_marked(space.get(name), marker) for space in spaces):
            raise SetupError(
                f"plugin {plugin_name(plugin)}: {name} overrides a hook or a tool, and would switch it off. "
                "Give it the decorator again."
            )


def lost_hooks(plugin: object) -> Iterator[str]:
    """Say which of the plugin's uses of `@on` would never run, and why."""
    spaces = _namespaces(plugin)
    members = [(name, member) for space in spaces for name, member in space.items()]
    held = {mark for _, member in members for mark in _marks_on(member)}
    for name, member in members:
        if not _marks_on(member) and any(set(_marks_on(inner)) - held for inner in _inside(member)):
            yield f"{name} holds a hook that would never run. Make it an attribute, with @on outermost."
    for space in spaces:
        for mark, label in written_in(space).items():
            if mark not in held:
                yield (
                    f"the hook {label} would never run. Either its name is used again further down, or a "
                    "decorator above @on hides it. Give it a name of its own, and put @on on top."
                )


def is_plugin(candidate: object) -> bool:
    """Whether an object, a module or a class brings anything to an engine."""
    members = (_member(candidate, name) for name in dir(candidate))
    return any(
        is_marked(member, HOOKS) or is_marked(member, "__treadle_tool__") for member in members
    ) or any(
        isinstance(getattr(candidate, name, None), list | tuple)
        for name in ("backends", "events", "plugin_needs")
    )


def is_marked(member: object, marker: str) -> bool:
    if inspect.isroutine(member):
        return hasattr(member, marker) or hasattr(getattr(member, "__func__", None), marker)
    # A mock or a lazy proxy would answer for any attribute, so it is not asked.
    return callable(member) and inspect.getattr_static(member, marker, _ABSENT) is not _ABSENT


_ABSENT = object()


def _namespaces(plugin: object) -> list[Mapping[str, Any]]:
    return [*map(vars, reversed(type(plugin).__mro__)), getattr(plugin, "__dict__", {})]


def _member(plugin: object, name: str) -> object:
    member = inspect.getattr_static(plugin, name, None)
    is_slot = isinstance(member, MemberDescriptorType) and not name.startswith("__")
    return getattr(plugin, name, None) if is_slot else member


def _marks_on(member: object) -> tuple[Mark, ...]:
    return marks(getattr(member, "__func__", member)) if is_marked(member, HOOKS) else ()


def _inside(member: object) -> Iterable[object]:
    """The places where a person may put a hook, expecting it to be found."""
    if isinstance(member, partial | partialmethod):
        return (member.func,)
    if type(member) is dict:
        return member.values()
    return member if type(member) in (list, tuple, set) else ()  # type: ignore[return-value]
