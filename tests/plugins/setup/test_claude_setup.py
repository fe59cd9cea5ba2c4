import json

import pytest

from support.command_hooks import hook, write_plugin
from treadle_plugins import CommandHooks, McpServers, Rules
from treadle_plugins.setup.checkup import examine
from treadle_plugins.setup.claude_setup import ClaudeSetup

DENY = {"permissions": {"deny": ["Read(.env)"], "allow": ["Bash(ls)"]}}
HOOKS = {"hooks": {"Stop": [hook("true")]}}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def named(person, *plugins, **env):
    """The lines of each topic."""
    topics = {}
    for topic, text in ClaudeSetup(person.project, {"HOME": str(person.home), **env}).left_behind(plugins):
        topics.setdefault(topic, []).append(text)
    return topics


def install(person, name, **events):
    folder = write_plugin(person.home / f".claude/plugins/cache/market/{name}/1.0", {"name": name}, **events)
    return {f"{name}@market": [{"scope": "user", "installPath": str(folder)}]}


async def test_doctor_names_each_part_of_a_persons_set_up_and_shows_no_secret(person):
    installed = install(person, "guard", **HOOKS["hooks"])
    settings = {"model": "opus", "theme": "dark", "env": {"MY_TOKEN": "dummy-secret"}, **DENY, **HOOKS}
    servers = {"mcpServers": {"mail": {"env": {"KEY": "dummy-secret"}}}}
    projects = {str(person.project): {"mcpServers": {"db": {}}}, "/other": {"mcpServers": {"no": {}}}}
    texts = ("CLAUDE.md", "skills/pdf/SKILL.md", "agents/critic.md", "commands/git/ship.md")
    write(person.home, {f".claude/{name}": "" for name in (*texts, "output-styles/terse.md")})
    write(
        person.home,
        {
            ".claude/settings.json": {**settings, "enabledPlugins": {"guard@market": True}},
            ".claude/plugins/installed_plugins.json": {"version": 2, "plugins": installed},
            ".claude.json": {**servers, "projects": projects},
        },
    )
    findings = await examine(person.project)
    notes = {each.topic: each.text for each in findings if each.text.startswith("Agents will not get")}
    expected = {
        "skills": "~/.claude/skills: pdf.",
        "sub-agents": ": critic.",
        "commands": ": ship.",
        "output styles": ": terse.",
        "instructions": "~/.claude/CLAUDE.md",
        "hooks": "~/.claude/settings.json: Stop. Add it to files",
        "plugins": 'add "~/.claude/plugins/cache/market/guard/1.0" to plugins',
        "permissions": 'Read(.env). List "~/.claude/settings.json" in claude_settings',
        "variables": ": MY_TOKEN.",
        "settings": ": model.",
        "MCP servers": "~/.claude.json: db, mail.",
    }
    assert notes.keys() == expected.keys()
    assert [topic for topic, words in expected.items() if words not in notes[topic]] == []
    assert "dummy-secret" not in str(findings)


def test_what_a_plugin_of_treadles_gives_to_agents_is_not_named(person):
    installed = install(person, "guard", **HOOKS["hooks"])
    settings = {**HOOKS, "env": {"CI": "1"}, "enabledPlugins": {"guard@market": True}}
    write(person.home, {".claude/settings.json": settings, ".claude.json": {"mcpServers": {"db": {}}}})
    assert len(named(person)) == 4
    hooks = CommandHooks(
        files=["~/.claude/settings.json"], plugins=[installed["guard@market"][0]["installPath"]]
    )
    assert named(person, hooks, McpServers(servers={"db": {"command": ["true"]}}), CI="1") == {}


@pytest.mark.parametrize(
    ("option", "files"),
    [
        (False, ["~/.claude/settings.json", ".claude/settings.json"]),
        (True, ["~/.claude/settings.json"]),
        (["~/.claude/settings.json"], [".claude/settings.json"]),
    ],
)
def test_permission_rules_are_named_unless_the_rules_plugin_takes_their_file(person, option, files):
    for folder in (person.home, person.project):
        write(folder, {".claude/settings.json": DENY})
    lines = named(person, Rules(claude_settings=option))["permissions"]
    assert [line.partition(":")[0] for line in lines] == [f"permissions.deny of {file}" for file in files]


def test_a_plugin_that_the_project_switches_off_is_not_named(person):
    write(person.home, {".claude/settings.json": {"enabledPlugins": {"a@market": True, "b@market": True}}})
    write(person.project, {".claude/settings.local.json": {"enabledPlugins": {"a@market": False}}})
    assert [line.split()[0] for line in named(person)["plugins"]] == ["b@market."]


def test_a_moved_config_folder_is_the_one_that_is_looked_at(person, tmp_path):
    write(person.home, {".claude/settings.json": DENY})
    write(tmp_path, {"moved/settings.json": HOOKS, "moved/.claude.json": {"mcpServers": {"db": {}}}})
    assert [*named(person, CLAUDE_CONFIG_DIR=str(tmp_path / "moved"))] == ["hooks", "MCP servers"]


@pytest.mark.parametrize("text", ["{,}", "[]", "[" * 100_000], ids=["comma", "list", "deep"])
def test_a_file_that_cannot_be_read_is_named_as_such(person, text):
    write(person.home, {".claude/settings.json": text})
    [line] = named(person)["settings"]
    assert line.startswith("anything from ~/.claude/settings.json, which is unreadable (not ")
