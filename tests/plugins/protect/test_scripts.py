"""A command's scripts are protected, and the files that it only checks are not."""

import pytest

from treadle_plugins.protect.scripts import scripts_in

RUNS = [
    ("./x", "x"),
    ("sh x", "x"),
    ("bash -eo pipefail ci/x --fast", "ci/x"),
    ("sh < x", "x"),
    (". ./env && make", "env"),
    ("python tools/x.py", "tools/x.py"),
    (".venv/bin/python3.11 -W error -u tools/x.py", "tools/x.py"),
    ("python -m tools.x", "tools/x.py"),
    ("python -m tools.x", "tools/x/__main__.py"),
    ("python -m pytest -q", "pytest.py"),
    ("python -m coverage run --source src x.py", "x.py"),
    ("uv run --locked --extra qa python x.py", "x.py"),
    ("uv run x.py", "x.py"),
    ("npx tsx ci/x.ts", "ci/x.ts"),
    ("bun run x.ts", "x.ts"),
    ("CI=true timeout -s KILL 60 env A=1 nice -n 5 ./x", "x"),
    ("ruff check .&&./x>log 2>&1", "x"),
    ("true\n./x", "x"),
    ("if ! ./x; then exit 1; fi", "x"),
    ("cd web && node x.js", "web/x.js"),
    ("(cd web && true); ./x", "x"),
    ("sh -ec 'cd ci; ./x'", "ci/x"),
    ('test "$(./x)" = ok', "x"),
    ('"$PWD/my checks/x"', "my checks/x"),
    ('"$(git rev-parse --show-toplevel)"/x', "x"),
    ('"$CLAUDE_PROJECT_DIR"/.claude/hooks/x', ".claude/hooks/x"),
    ("some-wrapper --script=x.sh", "x.sh"),
    ("./x  # it's slow", "x"),
    ("sh \\\n  x", "x"),
]


@pytest.mark.parametrize(("command", "script"), RUNS)
def test_a_script_is_found_however_it_is_run(command, script):
    assert script in scripts_in(command)


@pytest.mark.parametrize(
    "command",
    [
        "pytest tests/test_a.py",
        "uv run --locked mypy src/app.py",
        "ruff check ./src",
        "grep -q ok result.txt > out/log.sh",
        "CI=true bun run test",
        "node --test test/a.js",
        "python -c 'import app'",
        "go test ./...",
        "make test",
        'sh "$SCRIPT"',
    ],
)
def test_what_a_command_only_checks_is_no_script(command):
    assert scripts_in(command) == []
