import json
from pathlib import Path

import pytest

from support.command_hooks import hook, write_settings
from treadle import Claude, SetupError
from treadle_plugins import CommandHooks, SlotGuard
from treadle_plugins.command_hooks.matching import Rule, compile_matcher
from treadle_plugins.command_hooks.settings import Settings

CLEAN = json.dumps(
    {"hooks": {"PreToolUse": [hook("echo é", "Bash", timeout=5)]}}, indent=2, ensure_ascii=False
)


def read(folder, data):
    (folder / "settings.json").write_bytes(data if isinstance(data, bytes) else data.encode())
    return Settings.read([folder / "settings.json"])


def test_a_file_saved_on_windows_reads_like_the_clean_one(tmp_path):
    clean = read(tmp_path, CLEAN)
    assert [(hook.command, hook.timeout) for hook in clean.hooks] == [("echo é", 5)]
    assert read(tmp_path, "\ufeff" + CLEAN.replace("\n", "\r\n")) == clean


BAD = {
    "Save the file as UTF-8": CLEAN.encode("utf-16"),
    r"settings.json:1:1: not valid JSON.*no comments": "// mine\n" + CLEAN,
    r"settings.json:1\d:\d+: not valid JSON": CLEAN.replace(": 5", ": 5,"),
    r"hooks.PreToolUse\[0\].hooks\[0\].timeout should be a valid number, not '5'": CLEAN.replace("5", '"5"'),
    "timeout should be greater than 0": CLEAN.replace("5", "-5"),
    "Did you mean 'PreToolUse'": CLEAN.replace("PreToolUse", "preToolUse"),
    "Did you mean 'matcher'": CLEAN.replace("matcher", "matchers"),
    "Did you mean 'hooks'": CLEAN.replace("hooks", "Hooks", 1),
    "Did you mean 'command'": CLEAN.replace('"command",', '"Command",'),
    "no regular expression": CLEAN.replace("Bash", "*.py"),
    "that no tool's name has": CLEAN.replace("Bash", "\uff22ash"),
    "has no command": CLEAN.replace("echo é", " "),
    "text that a process can be given": CLEAN.replace("echo é", r"a\u0000"),
    "at most 100000 characters": CLEAN.replace("echo é", "x" * 100_001),
    '"if" is a rule such as': CLEAN.replace('"timeout"', '"if": "Bash(git", "timeout"'),
    "occurs twice": '{"hooks": {"Stop": [], "Stop": []}}',
    'belongs inside "hooks"': '{"Stop": []}',
    r"hooks.Stop\[0\].hooks is missing": '{"hooks": {"Stop": [{"type": "command", "command": "x"}]}}',
    'nothing under "hooks"': "{}",
    "should be an object": "[]",
    "the limit is 200": json.dumps({"hooks": {"Stop": [hook("x")] * 201}}),
    "larger than the limit": " " * 2_000_000,
    "recursion": "[" * 100_000,
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, cause):
    with pytest.raises(SetupError, match=cause):
        read(tmp_path, BAD[cause])


async def test_a_missing_file_stops_the_start(treadle):
    with pytest.raises(SetupError, match=r"command-hooks: .*\.claude/settings\.json: No such file"):
        await treadle.start(CommandHooks())


@pytest.mark.parametrize(("option", "value"), [("files", "settings.json"), ("max_blocks", -1)])
async def test_an_option_that_cannot_work_is_refused_by_name(treadle, option, value):
    with pytest.raises(SetupError, match=f"command-hooks: {option} "):
        await treadle.start(CommandHooks(**{option: value}))


async def test_what_cannot_be_honoured_is_named_at_the_start(treadle):
    path = write_settings(
        treadle.cwd,
        Notification=[hook("notify-send hello")],
        SubagentStart=[hook("true")],
        Stop=[{"hooks": [{"type": "prompt", "prompt": "Done?"}]}, hook("ls", **{"if": "Bash(ls)"})],
        SubagentStop=[hook("~/.claude/hooks/check.sh")],
        SessionStart=[hook('echo A=1 >> "$CLAUDE_ENV_FILE"', novelty=1), hook("dir", shell="powershell")],
        PreToolUse=[hook("true", "bash"), hook("true", "Bash(git *)", **{"async": True})],
    )
    path.write_text(json.dumps({**json.loads(path.read_text()), "permissions": {"deny": ["Read(.env)"]}}))
    await treadle.start(CommandHooks(), SlotGuard(sandbox="none"), backend=Claude())
    notes = [record["text"] for record in treadle.records("note", plugin="command-hooks")]
    named = ("Notification", "SubagentStart", "'prompt'", "tool events only", "novelty")
    named += (
        "CLAUDE_ENV_FILE",
        "powershell",
        "case counts",
        'move it to "if"',
        "async",
        "permissions.deny",
        "by itself",
        "hides",
    )
    assert [word for note in notes for word in named if word in note] == list(named)


def test_a_pasted_no_break_space_is_named(tmp_path):
    assert "no-break space" in read(tmp_path, CLEAN.replace("echo é", "npm\xa0test")).notes[0]


def test_a_slip_in_a_tools_name_is_named(tmp_path):
    hooks = [hook("true", "Bsh|MultiEdit|Task"), hook("true", **{"if": "bash(touch *)"})]
    matcher, condition = read(tmp_path, json.dumps({"hooks": {"PreToolUse": hooks}})).notes
    assert "'Bsh' is not 'Bash'" in matcher
    assert "may never run" in condition


def test_a_later_file_can_disable_all_hooks(tmp_path):
    first = write_settings(tmp_path, Stop=[hook("exit 2")])
    (tmp_path / "local.json").write_text('{"disableAllHooks": true}')
    settings = Settings.read([first, tmp_path / "local.json"])
    assert not settings.hooks and "disableAllHooks" in settings.notes[0]


@pytest.mark.parametrize(
    ("matcher", "matched"),
    [
        ("", "Edit NotebookEdit Write Agent"),
        ("*", "Edit NotebookEdit Write Agent"),
        ("Edit", "Edit"),
        ("Edit | Write", "Edit Write"),
        ("Edit, Write", "Edit Write"),
        ("Edit.*", "Edit NotebookEdit"),
        ("^(?<tool>Edit)$", "Edit"),
        ("edit", ""),
        ("Task", "Agent"),
    ],
)
def test_a_matcher_is_a_list_of_names_or_else_an_unanchored_regex(matcher, matched):
    tools = ("Edit", "NotebookEdit", "Write", "Agent")
    assert [*filter(compile_matcher(matcher).search, tools)] == matched.split()


@pytest.mark.parametrize(
    ("rule", "value", "holds"),
    [
        ("Bash(git *)", "FOO=bar git push", True),
        ("Bash(git *)", "MESSAGE='a b' timeout 5 git push", True),
        ("Bash(git *)", "git", True),
        ("Bash(git *)", "gitk --all", False),
        ("Bash(git push:*)", "make\nif true; then git  'push' origin; fi", True),
        ("Bash(git push *)", "git pull", False),
        ("Bash(git push *)", "echo $(date)", True),
        ("Bash(rm *)", "echo $(rm x)", True),
        ("Bash(rm *)", "echo $(date)", False),
        ("Bash(rm *)", "$TOOL x", True),
        ("Bash(ls [a])", "ls [a]", True),
        ("Edit(*.ts)", "/p/src/a.ts", True),
        ("Edit(*.ts)", "/p/src/a.js", False),
        ("Edit(src/**)", "/p/src/deep/a.js", True),
        ("Edit(src/**)", "/p/lib/src/a.js", False),
        ("Edit(./.env)", "/p/.env", True),
        ("Edit(//etc/**)", "/etc/hosts", True),
    ],
)
def test_if_holds_for_any_command_of_a_line_and_for_paths_as_gitignore_reads_them(rule, value, holds):
    rule = Rule.parse(rule)
    input = {"command": value, "file_path": value}
    assert rule.holds(rule.tool, input, Path("/p")) == holds
    assert not rule.holds("Write", input, Path("/p"))
