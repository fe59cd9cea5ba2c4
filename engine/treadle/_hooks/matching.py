"""Matchers: the keywords of `@on`."""

import inspect
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from treadle._errors import misspelt_tool
from treadle._events.call_paths import path_of
from treadle._events.declare import EventSpec
from treadle._hooks.path_globs import PathMatcher, glob_problem

# A list or a set is a slip for a tuple. As a plain value it would switch a guard off in silence.
_SEVERAL = (tuple, list, set, frozenset)
Test = Callable[[Any], bool]


def never_matches(spec: EventSpec, match: Mapping[str, object], tools: Collection[str]) -> Iterator[str]:
    """Why these matchers would keep their hook from ever running on this event."""
    for field, wanted in match.items():
        if not _each(wanted):
            yield f"the matcher {field} is empty."
        for one in _each(wanted):
            if isinstance(one, re.Pattern):
                if not isinstance(one.pattern, str):
                    yield f"the regex for {field} must be text, not bytes."
            elif _takes_globs(spec, field):
                yield from _path_problems(one, match.get("tool", ()))
            else:
                yield from _value_problems(field, spec.fields[field], one, tools)


def matcher(spec: EventSpec, match: Mapping[str, object], tell: Callable[[str], None]) -> Test | None:
    """The test of whether a hook wants an event. `tell` hears of a glob that looks misspelt."""
    tests: list[Test] = [
        partial(_has, field, wanted) for field, wanted in match.items() if not _takes_globs(spec, field)
    ]
    if "path" in match and _takes_globs(spec, "path"):
        # This test comes last, because it asks the file system.
        tests.append(PathMatcher(_each(match["path"]), tell))
    return (lambda e: all(test(e) for test in tests)) if tests else None


def _takes_globs(spec: EventSpec, field: str) -> bool:
    return field == "path" and {"slot", "cwd"} <= spec.fields.keys()


def _each(wanted: object) -> Sequence[object]:
    return tuple(wanted) if isinstance(wanted, _SEVERAL) else (wanted,)


def _value_problems(field: str, kind: object, one: object, tools: Collection[str]) -> Iterator[str]:
    is_code = inspect.isroutine(one) or isinstance(one, partial | Iterator)
    if is_code or (kind in (str, bool) and not isinstance(one, kind)):
        yield f"the field {field} is never {one!r}. Give a value, a tuple of values or a compiled regex."
    elif field == "tool" and re.search(r"[|*, ]", str(one)):
        yield f'no tool is named {one!r}. Give a tuple, as in tool=("Write", "Edit"), or a regex.'
    elif field == "tool" and (problem := misspelt_tool(str(one), tools)):
        yield problem


def _path_problems(one: object, tools: object) -> Iterator[str]:
    if one is None:
        return
    if not isinstance(one, str | PurePath):
        yield f"the field path is never {one!r}. Give a glob, a tuple of globs or a compiled regex."
    elif why := glob_problem(os.fspath(one)):
        yield f"path={one!r} would not match what it means: {why}."
    for tool in _each(tools):
        if isinstance(tool, str) and not path_of(tool, {"file_path": "f", "notebook_path": "f"}, Path("/")):
            yield f"a call of {tool} has no path, so this hook would never see one."


def _has(field: str, wanted: object, e: object) -> bool:
    return _matches(wanted, getattr(e, field))


def _matches(wanted: object, value: object) -> bool:
    if isinstance(wanted, re.Pattern):
        return value is not None and wanted.search(str(value)) is not None
    if isinstance(value, PurePath) and isinstance(wanted, str):
        return value == PurePath(wanted)
    if wanted == value or (isinstance(wanted, tuple) and list(wanted) == value):
        return True
    return isinstance(wanted, _SEVERAL) and any(_matches(one, value) for one in wanted)
