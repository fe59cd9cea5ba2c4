"""Keeping the files that may not be read out of what a search of the folder above them finds."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

_MAX_SEPARATORS = 20


def without_hidden(text: str, folders: Sequence[Path], is_hidden: Callable[[Path], bool]) -> tuple[str, int]:
    """A result of Grep or Glob without the lines about hidden files, and how many those were.

    A line begins with a path from one of `folders`, which `:` or `-` may follow. A path may hold those too.
    """

    @cache
    def names_hidden(name: str) -> bool:
        paths = (folder / name for folder in folders)
        return any(os.path.isfile(path) and is_hidden(path) for path in paths)  # noqa: PTH113

    lines = text.split("\n")
    kept = [line for line in lines if not any(map(names_hidden, _beginnings(line)))]
    return "\n".join(kept), len(lines) - len(kept)


def _beginnings(line: str) -> Iterator[str]:
    for separator in islice(re.finditer("[:-]|$", line), _MAX_SEPARATORS):
        yield line[: separator.start()]
