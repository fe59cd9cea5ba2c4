"""How a Python project installs and checks itself, with uv, Poetry or pip."""

import re
import shlex
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from treadle_plugins.setup.manifests import Manifests, Recipe, head, table

_DEV_GROUPS = ("dev", "test", "tests", "testing", "lint", "typing")
_PYTHON_TOOLS = {"pytest", "ruff", "mypy"}


def python_recipe(top: Manifests) -> Recipe:
    manifest = top.parse("pyproject.toml", tomllib.loads)
    tool, manager = table(manifest, "tool"), python_manager(top, manifest)
    if manager == "poetry":
        needs, optional = _poetry_needs(manifest)
        # Poetry would install into the environment from which Treadle was started, if there is one.
        install = "env -u VIRTUAL_ENV -u CONDA_PREFIX poetry install --all-extras"
        setup = [" ".join([install, *(f"--with {name}" for name in optional)])]
        return Recipe(setup, _gate(top, "poetry run ", needs, tool), keep=[".venv"], prunes=False)
    if manager == "uv":
        needs, extras, groups = _dev_needs(manifest)
        flags = ["--locked"] if top.has("uv.lock") else []
        flags += ["--all-packages"] if table(tool, "uv", "workspace") else []
        flags += [f"--extra {name}" for name in extras]
        flags += [f"--group {name}" for name in groups if name != "dev"]
        run = " ".join(["uv run", *flags, ""])
        return Recipe([" ".join(["uv sync", *flags])], _gate(top, run, needs, tool), keep=[".venv"])
    return _pip(top, manifest) if manager else Recipe(gate=_gate(top, "", set(), {}))


def python_manager(top: Manifests, manifest: Mapping[str, Any]) -> Literal["poetry", "uv", "pip"] | None:
    """None if there is nothing to install."""
    tool = table(manifest, "tool")
    if top.has("poetry.lock") or ("poetry" in tool and not top.has("uv.lock")):
        return "poetry"
    uses_uv = (top.root / "uv.lock").exists() or "uv" in tool
    if uses_uv or ("project" in manifest and shutil.which("uv") and not _requirements(top)):
        return "uv"
    return "pip" if "project" in manifest or top.has("setup.py") or _requirements(top) else None


def _pip(top: Manifests, manifest: Mapping[str, Any]) -> Recipe:
    needs, extras, groups = _dev_needs(manifest)
    wanted = [f"-r {name}" for name in _requirements(top)]
    needs |= _names([line for name in _requirements(top) for line in top.lines(name)])
    if "project" in manifest or top.has("setup.py"):
        wanted.append("-e " + shlex.quote(f".[{','.join(extras)}]" if extras else "."))
    # Only the newest pip reads dependency groups, so their members are named.
    declared = table(manifest, "dependency-groups")
    wanted += (shlex.quote(need) for name in groups for need in declared[name] if isinstance(need, str))
    setup = ["test -x .venv/bin/pip || python3 -m venv .venv", f".venv/bin/pip install {' '.join(wanted)}"]
    return Recipe(
        setup, _gate(top, ".venv/bin/", needs, table(manifest, "tool")), keep=[".venv"], prunes=False
    )


def _gate(top: Manifests, run: str, needs: set[str], tool: Mapping[str, Any]) -> list[str]:
    gate = [f"{run}ruff check ."] if "ruff" in needs else []
    if "mypy" in needs and ("mypy" in tool or top.has("mypy.ini")):
        gate.append(f"{run}mypy" if "files" in table(tool, "mypy") else f"{run}mypy .")
    if "pytest" in needs:
        return [*gate, f"{run}python -m pytest -q"]
    # unittest passes when it finds nothing, so it is proposed only for tests that are its own.
    for folder in ("tests", "test", "."):
        if any(b"TestCase" in head(path) for path in (top.root / folder).glob("test*.py")):
            # The tests of a package may import from it, which works only from the folder above.
            above = " -t ." if folder != "." and top.has(f"{folder}/__init__.py") else ""
            return [*gate, f"{run}python3 -m unittest discover -s {folder}{above}"]
    return gate


def _requirements(top: Manifests) -> list[str]:
    names = ("requirements.txt", "requirements-dev.txt", "dev-requirements.txt", "requirements-test.txt")
    return [name for name in names if top.has(name)]


def _dev_needs(manifest: Mapping[str, Any]) -> tuple[set[str], list[str], list[str]]:
    """The packages that checks can count on, and the extras and groups that must be asked for."""
    project = table(manifest, "project")
    needs = _names(project.get("dependencies")) | _names(
        table(manifest, "tool", "uv").get("dev-dependencies")
    )

    def chosen(lists: Mapping[str, Any]) -> Iterator[str]:
        for name, members in lists.items():
            useful = name in _DEV_GROUPS or _names(members) & (_PYTHON_TOOLS - needs)
            if useful and isinstance(members, list) and re.fullmatch(r"\w[\w.-]*", name):
                needs.update(_names(members))
                yield name

    groups = [*chosen(table(manifest, "dependency-groups"))]
    return needs, [*chosen(table(project, "optional-dependencies"))], groups


def _poetry_needs(manifest: Mapping[str, Any]) -> tuple[set[str], list[str]]:
    """The packages that checks can count on, and the optional groups that must be asked for."""
    poetry = table(manifest, "tool", "poetry")
    needs, _, wanted = _dev_needs(manifest)
    needs |= _names([*table(poetry, "dependencies"), *table(poetry, "dev-dependencies")])
    optional = []
    for name in table(poetry, "group"):
        members = _names([*table(poetry, "group", name, "dependencies")])
        if not table(poetry, "group", name).get("optional"):
            needs |= members
        elif (name in wanted or members & _PYTHON_TOOLS) and re.fullmatch(r"\w[\w.-]*", name):
            needs |= members
            optional.append(name)
    return needs, optional


def _names(requirements: object) -> set[str]:
    """The packages that these name. A pytest plugin stands for pytest, which it brings."""
    lines = requirements if isinstance(requirements, list) else []
    found = (re.match(r"\s*(\w[\w.-]*)", line) for line in lines if isinstance(line, str))
    return {re.sub("^pytest[-_].*", "pytest", name[1].lower()) for name in found if name}
