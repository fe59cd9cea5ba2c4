import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import records
from support.processes import CLI_INSIDE, claude_volume, running_container

TREADLE = Path(sys.executable).with_name("treadle")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    (project / "runs").mkdir()
    with running_container(f"{project}/runs:/runs", claude_volume()) as name:
        (project / "treadle.toml").write_text(
            f'[plugins.container]\nname = "{name}"\nruntime = "podman"\nmounts = {{ runs = "/runs" }}\n'
            f'cli = "{CLI_INSIDE}"\nconfig_dir = "/runs/login"\n'
        )
        yield project


def probe(folder, *flags):
    argv = [TREADLE, "probe", "container", "--json", "--scale", "0.001", *flags]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)[0]


def test_the_gate_case_passes_on_the_real_claude_cli_in_a_real_container(project):
    code, result = probe(project, "--backend", "claude", "--out", "runs/claude")
    assert (code, result["verdict"]) == (0, "pass"), result
    said = [record["text"] for record in records(project / "runs/claude/container", "tool.result")]
    assert said.count("/runs/claude/container/slot") == 2
    assert not (project / "runs/login").exists()


def test_it_fails_without_the_container_plugin(project):
    code, result = probe(project, "--without", "container", "--out", "runs/without")
    failed = {finding["claim"] for finding in result["findings"] if not finding["held"]}
    assert code == 1
    assert {"the agent's shell ran in the container", "the gate ran in the container"} <= failed


def test_it_is_skipped_with_the_reason_where_it_cannot_apply(project, tmp_path):
    for folder, reason in {
        tmp_path: "no container is named",
        project: f"--out {project}/runs/probes",
    }.items():
        code, result = probe(folder, "--out", tmp_path / "out")
        assert (code, result["verdict"]) == (0, "skipped")
        assert reason in result["reason"]
