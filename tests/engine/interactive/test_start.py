"""What `treadle claude` refuses, and how its process starts and ends."""

import json
import os
import signal
import subprocess

import pytest

from support import until
from support.command import TREADLE
from support.interactive import CLI, Project
from treadle import Config, SetupError
from treadle._interactive import launch
from treadle._interactive.fit import fitted
from treadle._interactive.launch import Launch
from treadle.testing import Call, Say

RULES = '[plugins.rules]\ndeny = ["Bash(touch denied)"]\nask = ["Bash(touch asked)"]\n'


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("treadle.toml", RULES)
    return project


@pytest.fixture
def check(project, monkeypatch):
    """Checks a launch in this process, with the environment of the project's person."""
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(launch, "MANAGED_FOLDER", project.folder / "managed")
    return lambda *arguments: Launch.checked(Config.read(project.folder), arguments)


def run(project, *argv):
    return subprocess.run(
        argv, cwd=project.folder, env=project.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--bare"], "--bare switches"),
        (["-c", "--safe-mode"], "--safe-mode switches"),
        (["--tmux=classic"], "--tmux runs the session in another process"),
        (["-p", "--json-schema={}"], "although a gate"),
        (["attach", "1"], "attach runs"),
        (["--settings", '{"disableAllHooks": true}'], "disableAllHooks in --settings"),
        (['--settings={"env": {"CLAUDE_CODE_SIMPLE": "1"}}'], "CLAUDE_CODE_SIMPLE in --settings"),
        (["--settings", "{oops"], "not valid JSON"),
        (["--settings"], "needs a value"),
    ],
)
def test_arguments_that_would_switch_the_hooks_off_are_refused(check, arguments, cause):
    with pytest.raises(SetupError, match=cause):
        check(*arguments)


@pytest.mark.parametrize(
    ("file", "key"),
    [
        ("../home/.claude/settings.json", "disableAllHooks"),
        (".claude/settings.local.json", "disableAllHooks"),
        ("managed/managed-settings.d/team.json", "allowManagedHooksOnly"),
    ],
)
def test_settings_that_switch_the_hooks_off_are_refused(project, check, file, key):
    project.write(file, "\ufeff" + json.dumps({key: True}))
    with pytest.raises(SetupError, match=f"{key} in .*{file[3:]}"):
        check()


def test_a_variable_that_switches_the_hooks_off_is_refused(check, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SAFE_MODE", "true")
    with pytest.raises(SetupError, match="CLAUDE_CODE_SAFE_MODE in the environment"):
        check()


def test_a_cli_whose_hooks_fail_open_is_refused(project, check):
    project.write("old", "#!/bin/sh\necho '2.1.294 (Claude Code)'\n")
    (project.folder / "old").chmod(0o755)
    project.write("treadle.toml", f'[backends.claude]\ncli = "{project.folder}/old"\n')
    with pytest.raises(SetupError, match=r"not Claude Code 2\.1\.295 or later"):
        check()


def test_the_persons_arguments_and_settings_are_kept(check, tmp_path):
    own = {"model": "opus", "env": {"A": "b"}, "hooks": {"Stop": [{"hooks": []}]}}
    argv = check("-c", "--settings", json.dumps(own), "--", "--bare").argv(tmp_path, tmp_path / "socket", {})
    merged = json.loads((tmp_path / "settings.json").read_text())
    assert argv[3:] == ["-c", "--", "--bare"]
    assert (merged["model"], merged["env"]["A"], merged["hooks"]["Stop"][0]) == ("opus", "b", {"hooks": []})


def test_a_folder_with_no_configuration_is_refused(project):
    with pytest.raises(SetupError, match=f"no plugin would guard the session. Start it in {project.folder}"):
        fitted(Config(cwd=project.folder / "src"), [], [])


def test_a_container_must_be_left_out_by_name(project):
    project.write("treadle.toml", '[plugins.container]\nname = "box"\n')
    with pytest.raises(SetupError, match="--without container"):
        fitted(Config.read(project.folder), [], [])
    assert list(fitted(Config.read(project.folder), ["container"], [])[0].unblocked()) == ["rules"]


def test_a_plugin_that_cannot_start_keeps_claude_code_from_starting(project):
    project.write("treadle.toml", "[plugins.gate]\n")
    done = run(project, *TREADLE, "claude", "--version")
    assert (done.returncode, done.stdout) == (2, "")
    assert "gate: commands must list" in done.stderr


def test_a_failure_has_the_exit_code_and_the_words_of_plain_claude(project):
    project.write("treadle.toml", "[plugins.gate]\n")
    ours = run(project, *TREADLE, "claude", "--without", "gate", "--no-such-flag")
    plain = run(project, CLI, "--no-such-flag")
    assert (ours.returncode, ours.stderr) == (plain.returncode, plain.stderr)
    assert plain.returncode == 1


async def test_print_mode_is_guarded_with_nobody_to_ask(project):
    def script(prompt):
        yield Call("Bash", command="touch denied")
        yield Call("Bash", command="touch asked")
        yield Call("Bash", command="touch allowed")
        yield Say("All tried.")

    async with project.session(script, "-p", "Try.", "--allowedTools=Bash") as terminal:
        await terminal.shows("All tried.")
        await terminal.exit_code()
    await until(lambda: project.records("engine.end"))
    assert {path.name for path in project.folder.iterdir()} == {"treadle.toml", ".treadle", "allowed"}


async def test_print_mode_says_that_the_gate_never_passed(project):
    def script(prompt):
        while True:
            yield Say("All tests pass.")

    project.write("treadle.toml", '[plugins.gate]\ncommands = ["false"]\nmax_blocks = 0\n')
    async with project.session(script, "-p", "Try.") as terminal:
        await terminal.shows("The turn ended as gate_failed")
    await until(lambda: project.records("engine.end"))


def test_print_mode_gives_an_opening_note_once(project):
    project.write("treadle.toml", '[plugins.gate]\ncommands = ["true"]\n')
    done = run(project, *TREADLE, "claude", "-p", "--no-such-option")
    assert done.stderr.count("The gate runs each time") == 1


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("[plugins.command-hooks]\nfiles = true", "files"),
        ('[plugins.command-hooks]\nfiles = ["~nobody9/hooks.json"]', "nobody9"),
        ('[backends.claude]\ncli = ["claude"]', "one path"),
    ],
)
def test_an_option_of_the_wrong_kind_is_named(project, table, cause):
    project.write("treadle.toml", table)
    done = run(project, *TREADLE, "claude")
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False), (
        done.stderr
    )


async def test_a_dialog_says_so_when_the_hooks_are_off_for_a_cause_that_the_start_cannot_see(project):
    project.write("other", f"""#!/bin/sh\nexec {CLI} "$@" --settings='{{"disableAllHooks": true}}'\n""")
    (project.folder / "other").chmod(0o755)
    project.write("treadle.toml", f'[backends.claude]\ncli = "{project.folder}/other"\n')
    async with project.session(lambda prompt: iter(())) as terminal:
        await terminal.shows("no plugin guards this session")
    await until(lambda: project.records("engine.end"))


async def test_a_signal_reaches_claude_code_and_the_engine_ends_with_it(project):
    def script(prompt):
        yield Call("Bash", command="touch asked")

    async with project.session(script, "Try.") as terminal:
        await terminal.shows("Decline")
        terminal.process.send_signal(signal.SIGTERM)
        assert await terminal.exit_code() == 128 + signal.SIGTERM
    await until(lambda: project.records("engine.end"))
    assert not (project.folder / "asked").exists()
