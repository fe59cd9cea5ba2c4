"""Which of a repository's settings files for Claude Code have hooks."""

import json
from pathlib import Path
from typing import Any

from treadle import SetupError, read_text
from treadle_plugins.command_hooks.plugin import USUAL


def hook_files(root: Path) -> dict[str, list[str]]:
    """Claude Code's settings files that have hooks, each with its events. Raises `SetupError`."""
    return {name: events for name in USUAL if (events := _keys(root / name, "hooks"))}


def _keys(path: Path, key: str) -> list[str]:
    try:
        parsed: Any = json.loads(read_text(path)) if path.is_file() else {}
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: not valid JSON: {error}") from None
    table = parsed.get(key) if isinstance(parsed, dict) else None
    return [*table] if isinstance(table, dict) else []
