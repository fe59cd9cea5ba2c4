"""Settings files and plugin folders with command hooks, and Claude Code's own runner of them."""

import json
import os
import shlex

import anyio

from treadle import Claude
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub import messages
from treadle.backends.scripted.stub.environment import DUMMY_KEY
from treadle.backends.scripted.stub.server import serve

KEEP = "cat >> seen.jsonl"


def hook(command, matcher=None, **fields):
    """A matcher group with one command."""
    group = {} if matcher is None else {"matcher": matcher}
    return {**group, "hooks": [{"type": "command", "command": command, **fields}]}


def printing(event=None, **fields):
    """A command that prints this JSON, as the `hookSpecificOutput` of `event` if there is one."""
    output = {"hookSpecificOutput": {"hookEventName": event, **fields}} if event else fields
    return f"printf %s {shlex.quote(json.dumps(output))}"


def write_settings(folder, name="settings.json", **events):
    path = folder / ".claude" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"hooks": events}, indent=2))
    return path


def write_plugin(folder, manifest=None, **events):
    files = {".claude-plugin/plugin.json": manifest, "hooks/hooks.json": events and {"hooks": events}}
    for name, content in files.items():
        if content:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(json.dumps(content, indent=2))
    return folder


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def seen(folder):
    """The input of each run of `KEEP`."""
    return json_lines(folder / "seen.jsonl")


def doing(*moves, heard=None):
    """A script that makes these moves, and adds what it reads to `heard`."""
    heard = [] if heard is None else heard

    def script(prompt):
        heard.append(prompt)
        for move in moves:
            heard.append((yield move))

    return script


async def run_claude_alone(project, script, folder, *flags, watch=None):
    """One `claude -p` that runs the hooks by itself, with `folder/home` as its home."""
    (folder / "home").mkdir(exist_ok=True)
    async with serve(Player(script, folder), messages, watch=watch) as url:
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder),
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        tools = "Bash,Read,Write,Edit,Glob,Grep"
        flags = ("--setting-sources=project", f"--tools={tools}", f"--allowed-tools={tools}", *flags)
        program = Claude().program(env, None)
        await anyio.run_process([program, "-p", *flags], input=b"Work.", cwd=project, env=env)
