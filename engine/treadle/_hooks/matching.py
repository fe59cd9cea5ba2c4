"""Matchers: the keywords of `@on`."""

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import PurePath
from typing import Any

from treadle._errors import misspelt_tool

# A list or a set is a slip for a tuple. As a plain value it would switch a guard off in silence.
_SEVERAL = (tuple, list, set, frozenset)


def never_matches(field: str, kind: object, wanted: object, tools: Collection[str]) -> Iterator[str]:
    """Why this matcher, on a field of the type `kind`, would keep its hook from ever running."""
    if isinstance(wanted, _SEVERAL) and not wanted:
        yield f"the matcher {field} is empty."
    for one in wanted if isinstance(wanted, _SEVERAL) else (wanted,):
        if isinstance(one, re.Pattern):
            continue
        if inspect.isroutine(one) or (kind in (str, bool) and not isinstance(one, kind)):
            yield f"the field {field} is never {one!r}. Give a value, a tuple of values or a compiled regex."
        elif field == "tool" and re.search(r"[|*, ]", str(one)):
            yield f'no tool is named {one!r}. Give a tuple, as in tool=("Write", "Edit"), or a regex.'
        elif field == "tool" and (problem := misspelt_tool(str(one), tools)):
            yield problem


def matcher(match: Mapping[str, object]) -> Callable[[Any], bool] | None:
    if not match:
        return None
    tests = tuple(match.items())
    return lambda e: all(_matches(wanted, getattr(e, name)) for name, wanted in tests)


def _matches(wanted: object, value: object) -> bool:
    if isinstance(wanted, re.Pattern):
        return value is not None and wanted.search(str(value)) is not None
    if isinstance(value, PurePath) and isinstance(wanted, str):
        return value == PurePath(wanted)
    if wanted == value or (isinstance(wanted, tuple) and list(wanted) == value):
        return True
    return isinstance(wanted, _SEVERAL) and any(_matches(one, value) for one in wanted)
