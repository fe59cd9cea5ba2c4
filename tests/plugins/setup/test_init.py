import json
import re
import subprocess
import sys

import pytest

from support.command_hooks import hook, write_settings
from treadle import Config, SetupError
from treadle_plugins.setup.machine import choose_backend
from treadle_plugins.setup.project import Project
from treadle_plugins.setup.starter import write_starter

PROJECT = '[project]\nname = "x"\n'
VENV = "test -x .venv/bin/pip || python3 -m venv .venv"
POETRY = "env -u VIRTUAL_ENV -u CONDA_PREFIX poetry install --all-extras"


def package(**scripts):
    return json.dumps({"scripts": scripts}, indent=2)


RECIPES = {
    "uv": (
        {
            "pyproject.toml": PROJECT + '[dependency-groups]\ndev = ["PyTest>=8", "ruff", "mypy"]',
            "uv.lock": "",
        },
        ["uv sync --locked"],
        ["uv run --locked ruff check .", "uv run --locked python -m pytest -q"],
    ),
    "uv with an extra": (
        {"pyproject.toml": PROJECT + '[project.optional-dependencies]\nqa = ["pytest-cov"]\ngpu = ["torch"]'},
        ["uv sync --extra qa"],
        ["uv run --extra qa python -m pytest -q"],
    ),
    "a uv workspace": (
        {"pyproject.toml": PROJECT + '[tool.uv.workspace]\nmembers = ["libs/*"]'},
        ["uv sync --all-packages"],
        [],
    ),
    "pip": (
        {"requirements.txt": "# ruff\nflask\n", "requirements-dev.txt": "pytest==8.0\n"},
        [VENV, ".venv/bin/pip install -r requirements.txt -r requirements-dev.txt"],
        [".venv/bin/python -m pytest -q"],
    ),
    "poetry": (
        {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\nmypy = "*"\n[tool.mypy]\nfiles = "src"'},
        [POETRY],
        ["poetry run mypy"],
    ),
    "poetry with optional groups": (
        {
            "pyproject.toml": "[tool.poetry.group]\n"
            'qa = {optional = true, dependencies = {pytest = "*"}}\n'
            'docs = {optional = true, dependencies = {sphinx = "*"}}'
        },
        [f"{POETRY} --with qa"],
        ["poetry run python -m pytest -q"],
    ),
    "pnpm": (
        {"package.json": package(test="vitest", lint="eslint .", dev="vite"), "pnpm-lock.yaml": ""},
        ["pnpm install --frozen-lockfile --config.optimistic-repeat-install=false"],
        ["pnpm run lint", "pnpm run test"],
    ),
    "a stray lock file of another manager": (
        {
            "package.json": '{"packageManager": "yarn@4.0.0"}',
            "yarn.lock": "__metadata:\n",
            "pnpm-lock.yaml": "",
        },
        ["yarn install --immutable"],
        [],
    ),
    "a test script that watches": (
        {
            "package.json": package(test="jest --watch", **{"test:ci": "jest --watchAll=false"}),
            "yarn.lock": "",
        },
        ["yarn install --frozen-lockfile --force"],
        ["yarn run test:ci"],
    ),
    "npm with no tests": (
        {"package.json": package(test='echo "Error: no test specified" && exit 1')},
        ["npm install --no-package-lock --no-audit"],
        [],
    ),
    "cargo": ({"Cargo.toml": "", "Makefile": "test:\n"}, ["cargo fetch"], ["cargo test"]),
    "cargo with members": (
        {"Cargo.toml": "[package]\n[workspace]\n", "Cargo.lock": ""},
        ["cargo fetch --locked"],
        ["cargo test --locked --workspace"],
    ),
    "cargo with default members": (
        {"Cargo.toml": '[workspace]\ndefault-members = ["a"]\n'},
        ["cargo fetch"],
        ["cargo test --workspace"],
    ),
    "vendored go": ({"go.mod": "", "vendor/modules.txt": ""}, [], ["go vet ./...", "go test -count=1 ./..."]),
    "make": ({"Makefile": "test: all\ncheck := yes\n"}, [], ["make test"]),
    "unittest tests in a package": (
        {"tests/__init__.py": "", "tests/test_a.py": "from . import TestCase"},
        [],
        ["python3 -m unittest discover -s tests -t ."],
    ),
    "tests that unittest would not find": ({"tests/test_a.py": "def test_a(): ..."}, [], []),
    "odd shapes": ({"pyproject.toml": "tool = 1\ndependency-groups = []"}, [], []),
}


@pytest.mark.parametrize("kind", RECIPES)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["", "BOM"])
def test_the_gate_and_the_set_up_follow_the_projects_own_files(person, kind, saved):
    files, setup, gate = RECIPES[kind]
    person.write({name: saved(text) for name, text in files.items()})
    recipe = Project(person.project, ()).recipe()
    assert (recipe.setup, recipe.gate) == (setup, gate)


def test_a_name_in_a_manifest_never_becomes_shell_code(person):
    person.write({"pyproject.toml": PROJECT + '[dependency-groups]\n"a; touch x" = ["pytest"]\n[tool.uv]'})
    assert Project(person.project, ()).recipe().setup == ["uv sync"]


@pytest.mark.parametrize(
    ("env", "login", "chosen"),
    [
        ({"ANTHROPIC_API_KEY": "dummy"}, True, ("claude", None, {})),
        ({}, True, ("claude", None, {"tools": "engine"})),
        ({"OPENAI_API_KEY": "dummy"}, False, ("builtin", "openai:gpt-6.2-sol", {})),
        ({}, False, ("builtin", None, {})),
    ],
)
def test_the_backend_is_one_that_can_sign_in(tmp_path, env, login, chosen):
    if login:
        (tmp_path / ".claude").mkdir()
        (tmp_path / ".claude/.credentials.json").write_text("dummy")
    choice = choose_backend({"HOME": str(tmp_path), "PATH": str(tmp_path), **env})
    assert (choice.backend, choice.model, choice.options) == chosen


async def test_the_file_loads_runs_existing_hooks_and_leaves_secrets_to_the_person(person, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    ignored = {".env": "A=1", "package-lock.json": "{}"}
    person.write({**ignored, ".gitignore": "\n".join(ignored), "package.json": package(test="true")})
    write_settings(person.project, Stop=[hook("true")])
    person.commit()
    told = await write_starter(person.project)
    config = Config.read(person.project)
    config.engine()
    assert config.backend == "claude" and [*config.plugins] == ["gate", "factory", "protect", "command-hooks"]
    assert config.plugins["factory"] == {
        "slots": 2,
        "resume": True,
        "setup": ["npm install --no-package-lock --no-audit"],
    }
    assert '# copy = [".env"]' in told and "dummy-key" not in told
    assert person.run("git", "status", "--porcelain") == "?? treadle.toml\n"


@pytest.mark.parametrize(
    ("top", "inner", "named"),
    [
        ({"package.json": package(lint="true")}, {"web/package.json": package(test="true")}, True),
        ({"package.json": package(test="true")}, {"web/package.json": package(test="true")}, False),
        ({"package.json": package(test="true")}, {"web/package.json": package(test="jest --watch")}, True),
        ({"go.mod": ""}, {"web/package.json": "{{ template }}"}, False),
        ({"go.mod": ""}, {"api/go.mod": ""}, True),
        ({"go.mod": ""}, {"api/testdata/go.mod": ""}, False),
        ({}, {"api/pyproject.toml": ""}, True),
        ({"Cargo.toml": ""}, {"tool/Cargo.toml": ""}, True),
        ({"Cargo.toml": "[workspace]"}, {"tool/Cargo.toml": ""}, False),
    ],
)
async def test_a_subproject_that_the_gate_misses_or_waits_for_is_named(person, top, inner, named):
    person.write({**top, **inner})
    person.commit()
    assert (next(iter(inner)) in (await write_starter(person.project)).partition("Next:")[2]) == named


UV = {"pyproject.toml": PROJECT, "uv.lock": ""}
KEPT = {
    "ignored": (
        {**UV, "package.json": "{}", "Cargo.toml": "", ".gitignore": "node_modules/\n/target\n"},
        'keep = [".venv", "node_modules", "target"]',
    ),
    "not ignored": ({**UV, "package.json": "{}", "Cargo.toml": ""}, 'keep = [".venv"]'),
    "pip prunes nothing": ({"requirements.txt": ""}, '# keep = [".venv"]'),
    "set-up has a secret": ({**UV, ".npmrc": "_authToken=${NPM_TOKEN}"}, '# keep = [".venv"]'),
    "nothing to keep": ({"go.mod": ""}, None),
}


@pytest.mark.parametrize("kind", KEPT)
async def test_what_set_up_fills_is_kept_where_that_costs_no_promise(person, monkeypatch, kind):
    files, line = KEPT[kind]
    monkeypatch.setenv("NPM_TOKEN", "dummy-value")
    person.write(files)
    person.commit()
    await write_starter(person.project)
    written = re.findall(r"(?m)^(?:# )?keep = .*\]", (person.project / "treadle.toml").read_text())
    assert written == ([line] if line else [])


def test_a_test_script_that_only_watches_is_left_to_the_person(person):
    person.write({"package.json": package(test="vitest watch")})
    recipe = Project(person.project, ()).recipe()
    assert recipe.gate == [] and '"test" never ends' in recipe.chores[0]


async def test_a_login_for_an_index_is_offered_to_set_up_in_a_comment(person, monkeypatch):
    for name in ("UV_INDEX_CORP_PASSWORD", "UV_INDEX_CORP_USERNAME", "UV_PUBLISH_TOKEN", "GH_TOKEN"):
        monkeypatch.setenv(name, "dummy-value")
    person.write({"pyproject.toml": PROJECT})
    told = await write_starter(person.project)
    assert '# setup_env = ["UV_INDEX_CORP_PASSWORD"]' in told and "dummy-value" not in told


async def test_a_submodule_that_is_not_checked_out_is_named(person):
    person.write({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ../lib\n'})
    person.commit()
    person.run("git", "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    assert "git submodule update --init" in await write_starter(person.project)


async def test_in_an_empty_folder_it_says_what_is_still_to_do(person):
    told = await write_starter(person.project)
    assert "git init" in told and "No tests were found" in told
    assert [*Config.read(person.project).plugins] == ["factory"]


async def test_it_never_overwrites_a_file_or_writes_through_a_link(person):
    config, target = person.project / "treadle.toml", person.home / "elsewhere"
    config.symlink_to(target)
    with pytest.raises(SetupError, match="left as it is"):
        await write_starter(person.project)
    assert not target.exists()
    target.write_text("mine")
    with pytest.raises(SetupError, match="left as it is"):
        await write_starter(person.project)
    assert target.read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("package.json", '{"scripts": {},}', "package.json: not valid JSON.*line 1"),
        ("package.json", "[]", "one object"),
        ("pyproject.toml", "[project", "pyproject.toml: not valid TOML"),
        ("pyproject.toml", "#" * 2_000_000, "larger than the limit"),
    ],
    ids=range(4),
)
def test_a_broken_manifest_is_named(person, name, text, cause):
    person.write({name: text})
    with pytest.raises(SetupError, match=cause):
        Project(person.project, ()).recipe()


def test_listing_the_commands_does_not_load_the_engine():
    code = "import sys, treadle_plugins.setup.commands; sys.exit('anyio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
