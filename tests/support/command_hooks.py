"""Settings files with command hooks, as people write them."""

import json
import shlex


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
