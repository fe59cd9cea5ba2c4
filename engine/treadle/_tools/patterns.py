"""ripgrep's regular expressions, for a search that ripgrep itself cannot run."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress

from pydantic_core import SchemaError, SchemaValidator, core_schema

_ESCAPES_AND_CLASSES = re.compile(r"\\b\{|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]", re.DOTALL)
_ONLY_IN_RIPGREP = re.compile(r"\\[<>]|\\b\{|\[.*\[:\w+:\].*")


def line_test(pattern: str, *, ignore_case: bool) -> Callable[[str], object]:
    """Says whether a line matches. Raises `ValueError` for a pattern that cannot be honoured."""
    if "\n" in pattern or r"\n" in _ESCAPES_AND_CLASSES.findall(pattern):
        raise ValueError("The pattern has a newline, which no single line holds. Set multiline.")
    with suppress(
        SchemaError
    ):  # pydantic holds the same engine as ripgrep, but does not say where it matched.
        schema = core_schema.str_schema(pattern=f"(?i){pattern}" if ignore_case else pattern)
        return SchemaValidator(schema).isinstance_python
    return in_python(pattern, re.IGNORECASE if ignore_case else 0).search


def in_python(pattern: str, flags: int) -> re.Pattern[str]:
    """Python also has look-around and back-references. What it would misread in silence is refused."""
    for piece in _ESCAPES_AND_CLASSES.findall(pattern):
        if _ONLY_IN_RIPGREP.fullmatch(piece):
            raise ValueError(
                f"`{piece}` cannot be honoured in this search. Use `\\s`, `\\w`, `\\d` or `\\b`."
            )
    try:
        # Python warns of a set inside a set, which it would read in another way.
        with warnings.catch_warnings(action="error", category=FutureWarning):
            return re.compile(pattern, flags)
    except (re.error, FutureWarning) as error:
        raise ValueError(f"The pattern is not valid: {error}.") from None
