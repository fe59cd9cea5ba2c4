import json

import pytest

from support.command_hooks import hook
from treadle_plugins import CommandHooks, Rules
from treadle_plugins.setup.claude_setup import ClaudeSetup


@pytest.mark.parametrize("taken", [True, False])
async def test_deny_rules_are_said_to_be_missing_only_if_rules_does_not_take_them(treadle, tmp_path, taken):
    settings = {"permissions": {"deny": ["Read(.env)"]}, "hooks": {"Stop": [hook("true")]}}
    (treadle.cwd / ".claude").mkdir()
    (treadle.cwd / ".claude/settings.json").write_text(json.dumps(settings))
    plugins = [CommandHooks(), Rules(deny=["Bash(rm *)"], claude_settings=taken)]
    await treadle.start(*plugins)
    at_start = "permissions.deny" in str(treadle.records("note", plugin="command-hooks"))
    by_doctor = "permissions" in dict(ClaudeSetup(treadle.cwd, {"HOME": str(tmp_path)}).left_behind(plugins))
    assert (at_start, by_doctor) == (not taken, not taken)
