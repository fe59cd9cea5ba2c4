"""Keeping the files that may not be read out of what a search of the folder above them finds."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

from treadle_plugins.rules.call import Call
from treadle_plugins.rules.rule import PathRule

_MAX_SEPARATORS = 20


def without_hidden(text: str, call: Call, rules: Sequence[PathRule]) -> tuple[str, int]:
    """A result of Grep or Glob without the lines about files that the rules cover, and how many those were.

    A line begins with a path, which `:` or `-` may follow. A path may hold those too.
    """

    garbled_in = cache(_garbled_in)

    @cache
    def is_hidden(name: str) -> bool:
        path = os.path.join(call.folders.cwd, call.on_the_host(name))  # noqa: PTH118
        files = map(call.folders.file, filter(os.path.isfile, _meant_by(path, garbled_in)))
        return any(rule.pattern.covers(file, call.folders) for file in files for rule in rules)

    lines = text.split("\n")
    kept = [line for line in lines if not any(map(is_hidden, _beginnings(line)))]
    return "\n".join(kept), len(lines) - len(kept)


def _meant_by(path: str, garbled_in: Callable[[str], Mapping[str, list[str]]]) -> list[str]:
    if "?" not in path:
        return [path]
    found = [""]
    for shown in path.split("/")[1:]:
        names = {folder: garbled_in(f"{folder}/").get(shown, ()) if "?" in shown else () for folder in found}
        paths = (f"{folder}/{name}" for folder, others in names.items() for name in (shown, *others))
        found = [*filter(os.path.exists, paths)]
    return found


def _garbled_in(folder: str) -> dict[str, list[str]]:
    """The names that are not UTF-8, by how a result shows them: with `?` for each byte that does not fit."""
    garbled: dict[str, list[str]] = {}
    with suppress(OSError):
        for name in os.listdir(folder):  # noqa: PTH208
            if (shown := name.encode(errors="replace").decode()) != name:
                garbled.setdefault(shown, []).append(name)
    return garbled


def _beginnings(line: str) -> Iterator[str]:
    for separator in islice(re.finditer("[:-]|$", line), _MAX_SEPARATORS):
        yield line[: separator.start()]
