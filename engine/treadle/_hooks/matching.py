"""Matchers: the keywords of `@on`."""

import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any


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
    if wanted == value:
        return True
    # A list or a set is a slip for a tuple. As a plain value it would switch a guard off in silence.
    return isinstance(wanted, tuple | list | set | frozenset) and any(_matches(one, value) for one in wanted)
