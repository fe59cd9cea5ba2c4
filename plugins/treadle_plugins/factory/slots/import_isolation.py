"""Makes sure that a gate tests its slot's code, and not the checkout's.

An editable install, a `PYTHONPATH` or an `npm link` leads from any folder back to the checkout. For Python,
the slot's copy of each such folder is put first. For every language, the gate cannot read the checkout's
tracked files, so what still leads there fails instead of passing.
"""

import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import treadle
from treadle import Api, ProcessError, ProcessRun, Sandbox
from treadle_plugins.factory.repository import Repository
from treadle_plugins.git import GitError

HINT = (
    "The gate runs in a fresh clone and cannot read the checkout's tracked files. If it needs an install, "
    'make one in each slot, as with setup = ["uv sync"]. If it needs an ignored file, name that in `copy`.'
)
_IMPORT_ROOTS = """
import json, os, sys
finders = [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
mapped = [os.path.dirname(path) for finder in finders for path in getattr(finder, "MAPPING", {}).values()]
print(json.dumps([os.path.realpath(path) for path in sys.path[1:] + mapped]))
"""
_ASK_EACH = r'for python; do "$python" -c "$0"; printf "\0"; done'
_BIN = re.compile(r"/[^\s'\"=:;]*/bin(?=/)")


class ImportIsolation:
    def __init__(self, api: Api, repo: Repository) -> None:
        self._api, self._git, self._objects = api, repo.git, repo.objects
        self._roots: dict[str, list[Path]] = {}

    async def env(self, slot: Path, command: str = "") -> Mapping[str, str]:
        """A `PYTHONPATH` that leads into `slot` wherever some Python's own path leads into the checkout."""
        named = (f"{folder}/python" for folder in _BIN.findall(command))
        pythons = ("python3", "python", str(self._git.cwd / ".venv/bin/python"), *named)
        if unknown := [python for python in pythons if python not in self._roots]:
            await self._ask(unknown, slot)
        roots = [str(slot / root) for python in pythons for root in self._roots[python]]
        if not roots:
            return {}
        paths = dict.fromkeys([*roots, *self._api.env.get("PYTHONPATH", "").split(os.pathsep)])
        return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}

    async def confine(self, e: ProcessRun, slot: Path) -> ProcessRun:
        """A gate's command, cut off from the checkout's code."""
        checkout, sandbox = self._git.cwd, e.sandbox or Sandbox()
        tools = (sys.prefix, treadle.__file__, self._api.env.get("VIRTUAL_ENV") or sys.prefix)
        needed = [Path(path).resolve() for path in tools]
        try:
            tracked = await self._objects.names_at_top("HEAD")
        except GitError:
            if await self._objects.find("HEAD"):
                raise
            tracked = []  # The checkout is on a branch that has no commit yet.
        spared = {
            name
            for path in needed
            if path.is_relative_to(checkout)
            for name in path.relative_to(checkout).parts[:1]
        }
        with os.scandir(checkout) as entries:
            links = {entry.name: entry.is_symlink() for entry in entries}
        code = {name for name in tracked if not links.get(name)} - spared
        # Each path costs the sandbox a mount, so it gets the shorter list.
        rest = links.keys() - code
        if len(rest) < len(code) and not any(map(checkout.is_relative_to, sandbox.hidden)):
            visible = (checkout / name for name in rest)
            sandbox = replace(
                sandbox, hidden=(*sandbox.hidden, checkout), visible=(*sandbox.visible, *visible)
            )
        else:
            sandbox = replace(sandbox, hidden=(*sandbox.hidden, *(checkout / name for name in code)))
        env = {**await self.env(slot, " ".join(e.argv)), **e.env}
        return replace(e, env=env, sandbox=sandbox)

    async def _ask(self, pythons: list[str], slot: Path) -> None:
        """Learn the folders of tracked code that each imports from, relative to the checkout."""
        lines: list[str] = []
        with suppress(ProcessError):
            argv = ["sh", "-c", _ASK_EACH, _IMPORT_ROOTS, *pythons]
            lines = (await self._api.process.run(argv, cwd="/", slot=slot, timeout=60)).stdout.split("\0")
        for python, line in zip_longest(pythons, lines[: len(pythons)], fillvalue=""):
            paths: list[Path] = []
            with suppress(ValueError):  # There is no such Python.
                paths = [*map(Path, json.loads(line))]
            inside = [path.relative_to(self._git.cwd) for path in paths if path.is_relative_to(self._git.cwd)]
            self._roots[python] = [root for root in inside if await self._objects.find(f"HEAD:./{root}/")]
