"""The projects in a repository's subfolders that the proposed gate may not run, or may wait on for ever."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from treadle import SetupError
from treadle_plugins.git import shown
from treadle_plugins.setup.manifests import Manifests, table
from treadle_plugins.setup.node import NEVER_ENDS

_NOT_THE_PROJECTS_OWN = re.compile(r"(^|/)(tests?|testdata|fixtures|examples?|vendor|node_modules)/")
_MOST_NAMED = 8


def chores(top: Manifests, tracked: Sequence[str], gate: Sequence[str]) -> Iterator[str]:
    inner = [name for name in tracked if "/" in name and not _NOT_THE_PROJECTS_OWN.search(name)]
    commands = "\n".join(gate)
    if left_out := [shown(name) for name in inner if _is_left_out(top, name, commands)]:
        more = f" and {len(left_out) - _MOST_NAMED} more" if len(left_out) > _MOST_NAMED else ""
        named = ", ".join(left_out[:_MOST_NAMED]) + more
        yield f"The gate may not run the tests of {named}. Add commands for them."
    if _runs_node_tests(commands):
        for name in inner:
            if NEVER_ENDS.search(_test_script(top, name)):
                yield f'The script "test" of {shown(name)} never ends. If the gate runs it, have it run once.'


def _is_left_out(top: Manifests, name: str, commands: str) -> bool:
    match PurePosixPath(name).name:
        case "go.mod":
            return True  # `./...` stops at another module.
        case "Cargo.toml":
            return "workspace" not in top.parse("Cargo.toml", tomllib.loads)
        case "pyproject.toml":
            return not re.search(r"\b(pytest|unittest)\b", commands)
    return bool(_test_script(top, name)) and not _runs_node_tests(commands)


def _runs_node_tests(commands: str) -> bool:
    return re.search(r" run (test|e2e)\b", commands) is not None


def _test_script(top: Manifests, name: str) -> str:
    if PurePosixPath(name).name == "package.json":
        with suppress(SetupError):  # It may be a template.
            script = str(table(top.parse(name, json.loads), "scripts").get("test") or "")
            return "" if "no test specified" in script else script
    return ""
