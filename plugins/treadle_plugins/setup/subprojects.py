"""The projects in a repository's subfolders that the proposed gate may not run, or may wait on for ever."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from treadle import SetupError
from treadle_plugins.factory.tasks.wording import listed
from treadle_plugins.git import shown
from treadle_plugins.setup.manifests import Manifests
from treadle_plugins.setup.node import NEVER_ENDS, scripts_of

_NOT_THE_PROJECTS_OWN = re.compile(r"(^|/)(tests?|testdata|fixtures|examples?|vendor|node_modules)/")
_MOST_NAMED = 8


def chores(top: Manifests, tracked: Sequence[str], gate: Sequence[str]) -> Iterator[str]:
    inner = [name for name in tracked if "/" in name and not _NOT_THE_PROJECTS_OWN.search(name)]
    commands = "\n".join(gate)
    runs_node_tests = re.search(r" run (test|e2e)\b", commands)
    test_scripts = {name: script for name in inner if (script := _test_script(top, name))}
    missed = {"go.mod"}  # `./...` stops at another module.
    if "workspace" not in top.parse("Cargo.toml", tomllib.loads):
        missed.add("Cargo.toml")
    if not re.search(r"\b(pytest|unittest)\b", commands):
        missed.add("pyproject.toml")
    left_out = [
        shown(name)
        for name in inner
        if PurePosixPath(name).name in missed or (name in test_scripts and not runs_node_tests)
    ]
    if left_out:
        yield f"The gate may not run the tests of {listed(left_out, _MOST_NAMED)}. Add commands for them."
    for name, script in test_scripts.items():
        if runs_node_tests and NEVER_ENDS.search(script):
            yield f'The script "test" of {shown(name)} never ends. If the gate runs it, have it run once.'


def _test_script(top: Manifests, name: str) -> str:
    if PurePosixPath(name).name == "package.json":
        with suppress(SetupError):  # It may be a template.
            return scripts_of(top.parse(name, json.loads)).get("test", "")
    return ""
