"""Keeping the files that may not be read out of what a search of the folder above them finds."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from treadle_plugins.rules.call import Call
from treadle_plugins.rules.rule import PathRule

_MAX_SEPARATORS = 20


def without_hidden(text: str, call: Call, rules: Sequence[PathRule]) -> tuple[str, int]:
    """A result of Grep or Glob without the lines about files that the rules cover, and how many those were.

    A line begins with a path, which `:` or `-` may follow. A path may hold those too.
    """

    @cache
    def is_hidden(name: str) -> bool:
        path = os.path.join(call.folders.cwd, call.on_the_host(name))  # noqa: PTH118
        files = map(call.folders.file, filter(os.path.isfile, _meant_by(path)))
        return any(rule.pattern.covers(file, call.folders) for file in files for rule in rules)

    lines = text.split("\n")
    kept = [line for line in lines if not any(map(is_hidden, _beginnings(line)))]
    return "\n".join(kept), len(lines) - len(kept)


def _meant_by(path: str) -> list[str]:
    """A result shows `?` for each byte of a name that is not UTF-8."""
    if "?" not in path or "\0" in path:
        return [path]
    return glob.glob(glob.escape(path).replace("[?]", "?"), include_hidden=True)  # noqa: PTH207


def _beginnings(line: str) -> Iterator[str]:
    for separator in islice(re.finditer("[:-]|$", line), _MAX_SEPARATORS):
        yield line[: separator.start()]
