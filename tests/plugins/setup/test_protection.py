"""`treadle init` proposes to protect what decides this project's gate, and nothing that tasks are for."""

import json

import pytest

from support.command_hooks import hook, write_settings
from treadle import Config
from treadle_plugins.protect.matching import Selection
from treadle_plugins.setup.starter import write_starter

MAKEFILE = "test: lint\n\t@sh ci/test\nlint:\n\t./ci/lint\nrun:\n\tpython app.py\n"
PROJECTS = {
    "make": (
        {"Makefile": MAKEFILE, "ci/test": "", "ci/lint": "", "app.py": "", "test/a": ""},
        ["Makefile", "GNUmakefile", "ci/test", "ci/lint"],
        ["test/a"],
    ),
    "pytest": (
        {"requirements.txt": "pytest\n"},
        ["pyproject.toml", "pytest.py", "pytest/__init__.py"],
        ["tests/a.py", "conftest.py", "src/conftest.py", "src/test_a.py", "pytest.ini", ".pytest.toml"],
    ),
    "npm": (
        {"package.json": json.dumps({"scripts": {"test": "node ci/run.js"}}), "ci/run.js": ""},
        ["package.json", "ci/run.js", "vitest.config.ts"],
        ["src/a.test.ts", "src/__tests__/a.js"],
    ),
    "node's own runner": (
        {"package.json": json.dumps({"scripts": {"test": "node --test"}})},
        ["package.json"],
        ["a_test.js", "src/a-test.mjs", "test-a.cjs", "src/test.ts"],
    ),
    "node's members": (
        {"package.json": '{"scripts": {"test": "true"}}', "web/package.json": "{}", "web/test/a": ""},
        ["web/package.json"],
        ["web/test/b"],
    ),
    "go": ({"go.mod": ""}, [], ["pkg/a_test.go"]),
    "cargo": ({"Cargo.toml": ""}, ["Cargo.toml", ".cargo/config.toml"], ["tests/a.rs"]),
    "members": ({"Cargo.toml": "", "a/tests/a.rs": ""}, ["a/Cargo.toml"], ["crates/b/tests/b.rs"]),
}
CODE = ["app.py", "src/a.ts", "pkg/a.go", "src/lib.rs", "shop/test/client.py", "README.md"]


async def proposed(person):
    await write_starter(person.project)
    (protect,) = (p for p in Config.read(person.project).load_plugins() if type(p).__name__ == "Protect")
    return Selection(protect.paths), Selection(protect.tests)


@pytest.mark.parametrize("kind", PROJECTS)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["", "BOM"])
async def test_both_options_fit_the_project(person, kind, saved):
    files, guarded, tested = PROJECTS[kind]
    person.write({name: saved(text) for name, text in files.items()})
    person.commit()
    paths, tests = await proposed(person)
    everything = ["treadle.toml", *guarded, *tested, *CODE]
    assert (paths.among(everything), tests.among(everything)) == (["treadle.toml", *guarded], tested)


async def test_command_hooks_stay_protected_although_paths_replaces_the_defaults(person):
    person.write({"go.mod": "", "tools/guard": ""})
    write_settings(person.project, Stop=[hook('"$CLAUDE_PROJECT_DIR"/tools/guard')])
    paths, _ = await proposed(person)
    assert paths.among([".claude/settings.json", "tools/guard", *CODE]) == [
        ".claude/settings.json",
        "tools/guard",
    ]
