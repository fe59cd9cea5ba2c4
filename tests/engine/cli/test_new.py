import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.logs import command


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_new_package_installs_with_no_index_and_its_tests_pass(tmp_path):
    made = command("new", "my-demo")
    assert (made.code, "-e . pytest" in made.out) == (0, True)
    # With no index, a dependency on a package named treadle would fail here.
    install = ["uv", "pip", "install", "--no-index", "--no-cache", "--no-build-isolation", "--target", "site"]
    subprocess.run([sys.executable, "-m", *install, "--python", sys.executable, "./my-demo"], check=True)
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-Werror", "-pno:asyncio", f"--basetemp={tmp_path / 'temp'}"],
        cwd="my-demo",
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert (tests.returncode, "2 passed" in tests.stdout) == (0, True), tests.stdout


@pytest.mark.parametrize(
    "name", ["../up", "My Plugin", "2fast", 'a"b', "x" * 41, "gate", "engine", "pytest", "plugins"]
)
def test_a_name_that_could_not_work_is_refused(name):
    refused = command("new", name)
    assert (refused.code, name[:40] in refused.err) == (2, True)
    assert not any(Path().iterdir())


def test_nothing_is_overwritten():
    Path("mine").mkdir()
    Path("mine/README.md").write_text("Mine.")
    assert command("new", "mine").code == 2
    assert [path.read_text() for path in Path("mine").iterdir()] == ["Mine."]
