"""Reading a plugin's signatures, whose annotations may name what only a type checker imports."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # These versions evaluate annotations when they are read, and would raise NameError.
    LAZILY: dict[str, Any] = {"format": Format.FORWARDREF}
else:
    LAZILY: dict[str, Any] = {}
"""Keywords for `typing.get_type_hints`."""


def signature(fn: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(fn, **{f"annotation_{name}": value for name, value in LAZILY.items()})
