"""What `treadle init` proposes for `protect`: the files behind the gate's commands, and the tests."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from treadle import read_text
from treadle_plugins.command_hooks.plugin import USUAL
from treadle_plugins.protect.matching import exactly
from treadle_plugins.protect.scripts import scripts_in
from treadle_plugins.setup.leftovers import hook_files

_NODE = r"\b(npm|pnpm|yarn|bun) (run|test)\b"
# By a word of the gate's commands. A file that is not there yet counts too, as the tool would obey it.
_PATHS = {
    r"\bmake\b": ["Makefile", "GNUmakefile", "*.mk"],
    r"\b(pytest|ruff|mypy)\b": ["pyproject.toml"],
    r"\bruff\b": ["ruff.toml", ".ruff.toml"],
    r"\bmypy\b": ["mypy.ini", ".mypy.ini"],
    _NODE: ["package.json", ".npmrc", "jest.config.*", "vitest.config.*", "eslint.config.*", ".mocharc.*"],
    r"\bplaywright\b": ["package.json", "playwright.config.*"],
    r"\bcargo\b": ["Cargo.toml", ".cargo/**"],
}
_TESTS = {
    r"\bpytest\b": ["**/conftest.py", "*pytest.ini", "*pytest.toml", "tox.ini", "setup.cfg"],
    r"\b(pytest|unittest)\b": ["test_*.py", "*_test.py"],
    r"\bunittest discover -s \.": ["/test*.py"],
    _NODE: ["*.test.*", "*.spec.*", "**/__tests__/**"],
    r"\bnode\b.* --test\b": ["*[-_]test.*[jt]s", "test-*.*[jt]s", "test.*[jt]s"],
    r"\bplaywright\b": ["e2e/**", "*.test.*", "*.spec.*"],
    r"\bgo test\b": ["*_test.go", "**/testdata/**"],
}


def protect_section(root: Path, gate: Sequence[str], tracked: Sequence[str]) -> list[str]:
    """The lines of the table. With no gate yet they are comments, so that the defaults follow the gate."""
    commands = [*gate, *_behind(root, gate)]
    text = "\n".join(commands)
    paths = ["treadle.toml", *_fitting(_PATHS, text)]
    paths += (f"/{name}" for command in commands for name in scripts_in(command) if (root / name).is_file())
    paths += (
        f"/{module}{end}" for module in re.findall(r" -m (pytest|unittest)", text) for end in (".py", "/")
    )
    if hook_files(root):
        paths += [*USUAL, ".claude/hooks/**", *(f"/{name}" for name in _hook_scripts(root))]
    folders = [name for name in ("tests", "test", "spec") if (root / name).is_dir()]
    folders += ["**/tests"] * any("/tests/" in path for path in tracked)
    # Elsewhere, a folder named `test` is often a part of the product.
    members = (path.removesuffix("package.json") for path in tracked if path.endswith("/package.json"))
    folders += (exactly(f"{member}test") for member in members if (root / member / "test").is_dir())
    tests = [*(f"{name}/**" for name in folders or ["tests"]), *_fitting(_TESTS, text)]
    lines = [
        "[plugins.protect]",
        f"paths = {_array([path for path in paths if '..' not in path and not path.startswith('//')])}",
        f"tests = {_array(tests)}",
    ]
    return [
        "# A task waits for your review if it changes `paths`, or passes only by changing `tests`.",
        *(lines if gate else (f"# {line}" for line in lines)),
    ]


def _behind(root: Path, gate: Sequence[str]) -> Iterator[str]:
    """The commands that `make` and a package's scripts run for the gate."""
    for command in gate:
        name = command.split()[-1]
        if command.startswith("make "):
            yield from _recipes((root / "Makefile").read_text("utf-8-sig", errors="replace"), name, set())
        elif re.search(_NODE, command):
            yield str(json.loads(read_text(root / "package.json"))["scripts"][name])


def _recipes(makefile: str, target: str, seen: set[str]) -> Iterator[str]:
    seen.add(target)
    for needs, recipe in re.findall(rf"(?m)^{re.escape(target)} *:(?!:?=)(.*)((?:\n\t.*)*)", makefile):
        needs, _, inline = needs.partition(";")
        yield from (line.lstrip("\t @+-") for line in (inline, *recipe.splitlines()))
        for need in needs.split():
            if need not in seen:
                yield from _recipes(makefile, need, seen)


def _hook_scripts(root: Path) -> Iterator[str]:
    for file in (root / name for name in USUAL if (root / name).is_file()):
        for command in re.findall(r'"command"\s*:\s*"((?:[^"\\]|\\.)*)"', read_text(file)):
            names = scripts_in(command.replace('\\"', '"'))
            yield from (n for n in names if (root / n).is_file() and not n.startswith(".claude/hooks/"))


def _fitting(table: dict[str, list[str]], commands: str) -> list[str]:
    return [pattern for word, patterns in table.items() if re.search(word, commands) for pattern in patterns]


def _array(patterns: Sequence[str]) -> str:
    return json.dumps([*dict.fromkeys(patterns)], ensure_ascii=False)
