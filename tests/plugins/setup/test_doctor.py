import shutil

import pytest

from support.command_hooks import hook, write_settings
from treadle_plugins.setup.checkup import examine

GATE = '[plugins.gate]\ncommands = ["true"]\n'
SCRIPT = 'model = "script:agent.py:work"\n'
AGENT = {"agent.py": "def work(prompt):\n    open('played', 'w').close()\n    yield from ()\n"}
SPAWNER = """
from treadle import on

@on("session.start")
async def start(api, e, next):
    open("started", "w").close()
    await api.agent.spawn("Work.")
"""


async def found(person, status):
    findings = await examine(person.project)
    return {finding.topic: finding.text for finding in findings if finding.status == status}


def test_a_sound_set_up_passes_and_nothing_is_started_or_written(person):
    config = f'{SCRIPT}{GATE}[plugins.factory]\n[plugins.command-hooks]\n[plugins."./spawner.py"]'
    person.write({**AGENT, "spawner.py": SPAWNER, "treadle.toml": config})
    person.write({".claude/skills/\x1b[2Jwipe/SKILL.md": ""})
    write_settings(person.project, Stop=[hook("~/.claude/check.sh")])
    person.commit()
    told = person.treadle("doctor")
    assert [line.split()[:2] for line in told.splitlines()[:5]] == [
        ["ok", topic] for topic in ("config", "git", "sandbox", "gate", "builtin")
    ]
    assert "names ~/.claude, which the sandbox hides" in told  # the factory brings the guard
    assert r"\x1b[2Jwipe" in told and "\x1b" not in told
    assert person.run("git", "status", "--porcelain", "--ignored", "--", ":(exclude)__pycache__") == ""
    assert not [*person.home.iterdir()]


def test_a_failure_is_exit_code_2_and_the_other_checks_still_run(person):
    person.write({"treadle.toml": "[plugins.gat]"})
    told = person.treadle("doctor", code=2)
    assert "Did you mean 'gate'?" in told and "sandbox" in told and "Traceback" not in told


@pytest.mark.parametrize(
    ("config", "fixes"),
    [
        (
            f'{SCRIPT}[plugins.factory]\nslots_dir = "in"',
            {"git": "git init", "gate": "[plugins.gate]", "factory": "slots_dir"},
        ),
        (
            f"{SCRIPT}[plugins.gate]\n[plugins.command-hooks]",
            {"gate": "commands", "command-hooks": "No such"},
        ),
        (
            f'{SCRIPT}[plugins.gate]\ncommands = ["cd a && b", "PATH=bin mine", "A=1 no-such-tool"]',
            {"gate": ": no-such-tool."},
        ),
        (GATE, {"builtin": "needs a model"}),
        ('model = "anthropic:claude-sonnet-5-5"', {"builtin": "ANTHROPIC_API_KEY"}),
        ('backend = "claude"\n[plugins.slot-guard]', {"claude": "claude setup-token"}),
        ('backend = "mine"\n[backends.mine]\ncommand = ["no-such-agent"]', {"mine": "not found"}),
    ],
)
async def test_each_failure_comes_with_its_fix(person, config, fixes):
    person.write({**AGENT, "treadle.toml": config})
    failures = await found(person, "FAIL")
    assert failures.keys() == fixes.keys()
    assert all(fix in failures[topic] for topic, fix in fixes.items()), failures


async def test_a_missing_git_and_a_missing_sandbox_fail(person, monkeypatch):
    (person.home / "sh").symlink_to(shutil.which("sh"))
    monkeypatch.setenv("PATH", str(person.home))
    config = f'{SCRIPT}{GATE}[plugins.factory]\n[plugins.slot-guard]\nsandbox = "bwrap"'
    person.write({**AGENT, "treadle.toml": config})
    failures = await found(person, "FAIL")
    assert "Install git" in failures["git"] and "Install bubblewrap" in failures["sandbox"]


async def test_a_detached_head_fails_unless_the_factory_has_a_target_that_exists(person):
    person.write({**AGENT, "treadle.toml": f"{SCRIPT}{GATE}[plugins.factory]"})
    person.commit()
    person.run("git", "switch", "--detach")
    assert "No branch" in (await found(person, "FAIL"))["git"]
    person.write({"treadle.toml": f'{SCRIPT}{GATE}[plugins.factory]\ntarget = "landing"'})
    assert "landing" in (await found(person, "FAIL"))["factory"]
    person.run("git", "branch", "landing")
    assert not await found(person, "FAIL")


async def test_an_install_that_leaves_old_code_in_a_kept_folder_is_a_note(person):
    options = 'keep = [".venv"]\nsetup = ["poetry install"]'
    person.write({**AGENT, "treadle.toml": f"{SCRIPT}{GATE}[plugins.factory]\n{options}"})
    person.commit()
    assert "poetry sync" in person.treadle("doctor")


async def test_claude_is_ok_only_once_there_is_a_login(person):
    person.write({"treadle.toml": 'backend = "claude"\n[backends.claude]\ntools = "engine"'})
    assert "claude auth login" in (await found(person, "note"))["claude"]
    (person.home / ".claude").mkdir()
    (person.home / ".claude/.credentials.json").write_text("dummy")
    assert "ordinary login" in (await found(person, "ok"))["claude"]


async def test_it_names_what_agents_will_not_get_until_a_plugin_gives_it_to_them(person):
    write_settings(person.project, Stop=[hook("true")], Notification=[hook("true")])
    servers = '{"mcpServers": {"db": {}, "docs": {}}}'
    person.write({".claude/skills/deploy/SKILL.md": "", ".mcp.json": servers})
    notes = await found(person, "note")
    assert "deploy" in notes["skills"] and "Stop" in notes["hooks"] and "db, docs" in notes["MCP servers"]

    config = '[plugins.command-hooks]\n[plugins.mcp-servers.servers.db]\ncommand = ["true"]'
    person.write({"treadle.toml": config})
    notes = await found(person, "note")
    assert "hooks" not in notes and "Notification" in notes["command-hooks"]
    assert ": docs." in notes["MCP servers"]


async def test_a_retired_model_is_a_note(person):
    person.write({"treadle.toml": 'backend = "gemini"\nmodel = "gemini-2.5-pro"'})
    assert "retired" in (await found(person, "note"))["model"]
