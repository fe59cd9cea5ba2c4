"""The `permissions` of Claude Code's settings files."""

import json
from collections.abc import Iterator
from pathlib import Path

from treadle import SetupError, read_text
from treadle_plugins.rules.lists import RuleList

USUAL = (".claude/settings.json", ".claude/settings.local.json")


def lists_in(path: Path, project: Path) -> Iterator[RuleList]:
    """The file's `deny` and `ask`. Raises `SetupError`."""
    try:
        settings = json.loads(read_text(path), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise SetupError(f"rules: {path}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}") from None
    except SetupError as error:
        raise SetupError(f"rules: {error}") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"rules: {path}: {error}") from None
    permissions = settings.get("permissions", {}) if isinstance(settings, dict) else None
    if not isinstance(permissions, dict):
        raise SetupError(f'rules: {path} should look like {{"permissions": {{"deny": ["Bash(rm *)"]}}}}')
    # As in Claude Code, `/` is the project in the project's own settings, and elsewhere the file's folder.
    base = None if path.parent == project / ".claude" else path.parent
    for kind in ("deny", "ask"):
        texts, where = permissions.get(kind, []), f"permissions.{kind} of {path}"
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise SetupError(f'rules: {where} must be a list of rules, such as ["Bash(rm *)"]')
        if kind in settings:
            raise SetupError(f'rules: {path}: "{kind}" belongs inside "permissions"')
        yield RuleList(where=where, texts=texts, denies=kind == "deny", base=base)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    keys = [key for key, _ in pairs]
    for key in ("permissions", "deny", "ask"):
        if keys.count(key) > 1:
            raise ValueError(f'"{key}" occurs twice in one object, so the first would be lost: join them')
    return dict(pairs)
