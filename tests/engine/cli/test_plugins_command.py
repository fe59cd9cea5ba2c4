import re
from pathlib import Path

import pytest

from support.logs import command

PLUGIN = '''
import re
from dataclasses import dataclass, field
from pathlib import Path

from treadle import on, skip, tool


async def ask_a_person(api, e, next): ...


@dataclass
class Watch:
    """Watches [bold]closely[/].\\x1b[2J"""

    remote: str
    paths: list[str] = field(default_factory=lambda: ["src"])
    env: dict[str, str] = field(default_factory=dict)
    api_keys: tuple[str, ...] = ()

    @on("session.start")
    async def begin(self, api, e, next):
        Path("started").touch()

    @on("tool.*", tool=("Bash", "Write"), catch=skip)
    async def count(self, api, e, next): ...

    @on("tool.check", tool=re.compile("^mcp"), budget=2.5)
    async def refuse(self, api, e, next): ...

    @on("process.run")
    @on("agent.stop", catch=ask_a_person)
    async def hold(self, api, e, next): ...

    @tool
    async def note(self, api, agent, text: str, urgent: bool = False):
        """Leave a note."""
'''


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("watch.py").write_text(PLUGIN)


def test_it_shows_options_chains_and_tools_and_starts_nothing():
    Path("treadle.toml").write_text(
        '[plugins."./watch.py"]\nremote = "db://me:du@mmy@here/x?password=dummy&a=b"\n'
        'env = { API_TOKEN = "dummy" }\napi_keys = ["dummy"]\n'
    )
    shown = command("plugins", "-p", "gate", "-p", "watch.py", "-p", "container")
    assert (shown.code, shown.err) == (0, "")
    rows = [re.sub(r"  +", " | ", row.strip()) for row in shown.out.splitlines()]
    expected = [
        r"watch | Watches [bold]closely[/].\x1b[2J",
        'remote | "db://me:[redacted]@here/x?password=[redacted]&a=b" | (required)',
        'paths | ["src"]',
        "env | {API_TOKEN = [redacted]} | {}",
        "api_keys | [[redacted]] | []",
        "max_blocks | 3",
        "name | (required)",
        "session.start | 1. watch.begin | 10 s | the notice goes on",
        'tool.call | 1. watch.count | tool = ["Bash", "Write"] | 10 s | is skipped',
        'tool.check | 1. watch.count | tool = ["Bash", "Write"] | 10 s | is skipped',
        "2. watch.refuse | tool = /^mcp/ | 2.5 s | denies",
        "agent.stop | 1. watch.hold | 10 s | ask_a_person() decides",
        "2. gate.hold | 10 s | ends the turn as hook_failed",
        "process.run | 1. watch.hold | 10 s | raises HookError, unless next has run",
        "note(text, urgent?) | all agents | Leave a note.",
    ]
    assert [row for row in rows if row in expected] == expected
    assert sorted(path.name for path in Path().iterdir()) == ["treadle.toml", "watch.py"]


def test_with_no_configuration_it_names_what_is_installed():
    shown = command("plugins")
    assert re.search(r"No plugin is loaded.*installed: .*slot-guard", shown.out, re.DOTALL)


def test_what_would_stop_a_start_stops_it_too():
    refused = command("plugins", "-p", "gaet")
    assert (refused.code, refused.out) == (2, "")
    assert "Did you mean 'gate'?" in refused.err
    Path("treadle.toml").write_text("[plugins.container]")
    assert "'name' is required" in command("plugins", "-p", "container").err
