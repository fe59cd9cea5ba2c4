"""How a project installs and checks itself, judged from the files at its top."""

import json
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treadle import SetupError, read_text

_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
_SCRIPTS = ("lint", "typecheck", "type-check", "test")
_DEV_GROUPS = ("dev", "test", "tests", "testing", "lint", "typing")
_PYTHON_TOOLS = {"pytest", "ruff", "mypy"}


@dataclass
class Recipe:
    setup: list[str] = field(default_factory=list)
    gate: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Project:
    root: Path
    ignored: Collection[str]
    """Names at the top that git ignores, so that no slot will have them."""

    def recipe(self) -> Recipe:
        """Raises `SetupError` for a manifest that cannot be read."""
        parts = [self._python(), self._node(), self._compiled()]
        gate = [command for part in parts for command in part.gate]
        return Recipe([command for part in parts for command in part.setup], gate or self._make())

    def _python(self) -> Recipe:
        manifest = self._parse("pyproject.toml", tomllib.loads)
        tool = _table(manifest, "tool")
        if self._has("poetry.lock") or ("poetry" in tool and not self._has("uv.lock")):
            # Poetry keeps environments in a cache that all slots share, unless it finds one here.
            setup = ["python3 -m venv .venv", "poetry install --all-extras"]
            return Recipe(setup, self._python_gate("poetry run ", _poetry_needs(manifest), tool))
        uses_uv = (self.root / "uv.lock").exists() or "uv" in tool
        if uses_uv or ("project" in manifest and shutil.which("uv") and not self._requirements()):
            needs, extras, groups = _dev_needs(manifest)
            flags = ["--locked"] if self._has("uv.lock") else []
            flags += [f"--extra {name}" for name in extras]
            flags += [f"--group {name}" for name in groups if name != "dev"]
            run = " ".join(["uv run", *flags, ""])
            return Recipe([" ".join(["uv sync", *flags])], self._python_gate(run, needs, tool))
        return self._pip(manifest)

    def _pip(self, manifest: Mapping[str, Any]) -> Recipe:
        needs, extras, groups = _dev_needs(manifest)
        wanted = [f"-r {name}" for name in self._requirements()]
        needs |= _names([line for name in self._requirements() for line in self._lines(name)])
        if "project" in manifest or self._has("setup.py"):
            wanted.append("-e " + shlex.quote(f".[{','.join(extras)}]" if extras else "."))
        if not wanted:
            return Recipe(gate=self._python_gate("", set(), {}))
        # Only the newest pip reads dependency groups, so their members are named.
        declared = _table(manifest, "dependency-groups")
        wanted += (shlex.quote(need) for name in groups for need in declared[name] if isinstance(need, str))
        setup = ["python3 -m venv .venv", f".venv/bin/pip install {' '.join(wanted)}"]
        return Recipe(setup, self._python_gate(".venv/bin/", needs, _table(manifest, "tool")))

    def _python_gate(self, run: str, needs: set[str], tool: Mapping[str, Any]) -> list[str]:
        gate = [f"{run}ruff check ."] if "ruff" in needs else []
        if "mypy" in needs and ("mypy" in tool or self._has("mypy.ini")):
            gate.append(f"{run}mypy" if "files" in _table(tool, "mypy") else f"{run}mypy .")
        if "pytest" in needs:
            return [*gate, f"{run}python -m pytest -q"]
        # unittest passes when it finds nothing, so it is proposed only for tests that are its own.
        for folder in ("tests", "test", "."):
            if any(b"TestCase" in _head(path) for path in (self.root / folder).glob("test*.py")):
                # The tests of a package may import from it, which works only from the folder above.
                top = " -t ." if folder != "." and self._has(f"{folder}/__init__.py") else ""
                return [*gate, f"{run}python3 -m unittest discover -s {folder}{top}"]
        return gate

    def _node(self) -> Recipe:
        if not self._has("package.json"):
            return Recipe()
        manifest = self._parse("package.json", json.loads)
        named = str(manifest.get("packageManager")).partition("@")[0]
        unlocked = f"{named} install" if named in ("pnpm", "yarn", "bun") else "npm install --no-package-lock"
        install = next((command for lock, command in _INSTALLS.items() if self._has(lock)), unlocked)
        scripts = _table(manifest, "scripts")
        # Without CI, some test runners watch for changes and never end.
        gate = [
            f"CI=true {install.split()[0]} run {name}"
            for name in _SCRIPTS
            if scripts.get(name) and "no test specified" not in str(scripts[name])
        ]
        return Recipe([install], gate)

    def _compiled(self) -> Recipe:
        rust = ["cargo test"] if self._has("Cargo.toml") else []
        go = ["go vet ./...", "go test ./..."] if self._has("go.mod") else []
        return Recipe(gate=[*rust, *go])

    def _make(self) -> list[str]:
        for target in ("check", "test") if self._has("Makefile") else ():
            if re.search(rb"^%b *:(?!:?=)" % target.encode(), _head(self.root / "Makefile"), re.MULTILINE):
                return [f"make {target}"]
        return []

    def _requirements(self) -> list[str]:
        names = ("requirements.txt", "requirements-dev.txt", "dev-requirements.txt", "requirements-test.txt")
        return [name for name in names if self._has(name)]

    def _has(self, name: str) -> bool:
        return (self.root / name).is_file() and name not in self.ignored

    def _lines(self, name: str) -> list[str]:
        return read_text(self.root / name).splitlines()

    def _parse(self, name: str, loads: Callable[[str], object]) -> Mapping[str, Any]:
        try:
            parsed = loads(read_text(self.root / name)) if self._has(name) else {}
        except (ValueError, RecursionError) as error:
            kind = name.rpartition(".")[2].upper()
            raise SetupError(f"{self.root / name}: not valid {kind}: {error}") from None
        if not isinstance(parsed, dict):
            raise SetupError(f"{self.root / name}: it should hold one object, in braces")
        return parsed


def _dev_needs(manifest: Mapping[str, Any]) -> tuple[set[str], list[str], list[str]]:
    """The packages that checks can count on, and the extras and groups that must be asked for."""
    project = _table(manifest, "project")
    needs = _names(project.get("dependencies")) | _names(
        _table(manifest, "tool", "uv").get("dev-dependencies")
    )

    def chosen(lists: Mapping[str, Any]) -> Iterator[str]:
        for name, members in lists.items():
            useful = name in _DEV_GROUPS or _names(members) & (_PYTHON_TOOLS - needs)
            if useful and isinstance(members, list) and re.fullmatch(r"\w[\w.-]*", name):
                needs.update(_names(members))
                yield name

    groups = [*chosen(_table(manifest, "dependency-groups"))]
    return needs, [*chosen(_table(project, "optional-dependencies"))], groups


def _poetry_needs(manifest: Mapping[str, Any]) -> set[str]:
    poetry = _table(manifest, "tool", "poetry")
    tables = [_table(poetry, "group", name, "dependencies") for name in _table(poetry, "group")]
    tables += [_table(poetry, "dependencies"), _table(poetry, "dev-dependencies")]
    return _dev_needs(manifest)[0] | _names([name for table in tables for name in table])


def _names(requirements: object) -> set[str]:
    """The packages that these name. A pytest plugin stands for pytest, which it brings."""
    lines = requirements if isinstance(requirements, list) else []
    found = (re.match(r"\s*(\w[\w.-]*)", line) for line in lines if isinstance(line, str))
    return {re.sub("^pytest[-_].*", "pytest", name[1].lower()) for name in found if name}


def _table(tree: Any, *keys: str) -> Mapping[str, Any]:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree if isinstance(tree, dict) else {}


def _head(path: Path) -> bytes:
    """Source files are searched as bytes, since they come in any encoding."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(1 << 20).removeprefix(b"\xef\xbb\xbf")
