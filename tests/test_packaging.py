"""Treadle works when it is installed outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.command import environment
from treadle import SetupError, require_extra

ROOT = Path(__file__).parent.parent


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_has_every_file_of_the_packages(tmp_path):
    """The board's templates and static files and the slots' shell scripts are read at run time."""
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    tracked = run("git", "ls-files", "-z", "engine", "plugins", "probes", cwd=ROOT).split("\0")[:-1]
    wanted = {name.partition("/")[2] for name in tracked}
    assert {".html", ".css", ".js", ".sh"} <= {Path(name).suffix for name in wanted}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert wanted - set(wheel.namelist()) == set()


def test_a_missing_extra_gives_the_readmes_ways_to_install_it():
    with pytest.raises(SetupError) as missing:
        require_extra("ui", "a_module_that_nobody_has")
    ways = re.findall(r"^pip install '.*?'", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert any("git+https://" in way for way in ways)
    assert [way for way in ways if way.replace("[all]", "[ui]") not in str(missing.value)] == []


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_treadle_passes_its_probes(tmp_path, way):
    source, venv, uv = tmp_path / "source", tmp_path / "venv", [sys.executable, "-m", "uv"]
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1]:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    if way == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=source)
        (package,) = (source / "dist").glob("*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in ("init", "add .", "commit --message all"):
            run(*git, *step.split(), cwd=source, env=environment(tmp_path))
        package = f"git+{source.as_uri()}"
    run(*uv, "venv", "--python", sys.executable, venv)
    # The installer alone sees this machine's variables: they say where packages come from.
    run(
        *uv,
        "pip",
        "install",
        "--python",
        venv,
        "--constraint",
        ROOT / "constraints.txt",
        package,
        env=os.environ,
    )
    shutil.rmtree(source)

    options = {"cwd": tmp_path, "env": environment(tmp_path)}
    results = json.loads(run(venv / "bin/treadle", "probe", "--json", "--scale", "0.04", **options))
    assert {r["case"] for r in results if r["verdict"] != "pass"} == {"container", "dead-bridge", "protect"}
    assert len(list(venv.glob("lib/*/site-packages/treadle*/py.typed"))) == 3
    run(venv / "bin/treadle", "new", "demo", **options)
    run(venv / "bin/treadle", "report", tmp_path / "temp/workspace-probe/gate", "-o", "page.html", **options)
    assert "cannot be loaded" not in subprocess.getoutput(f"{venv}/bin/treadle --help")

    claude = subprocess.run(
        [venv / "bin/treadle", "run", "hi", "--backend", "claude"], capture_output=True, **options
    )
    assert (claude.returncode, claude.stderr.count(b"\n")) == (2, 1) and b"pip install" in claude.stderr
