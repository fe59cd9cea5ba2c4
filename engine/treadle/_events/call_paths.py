"""Which file or folder a tool call is about."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_FILE_FIELDS = {
    "Read": "file_path",
    "Write": "file_path",
    "Edit": "file_path",
    "MultiEdit": "file_path",
    "NotebookEdit": "notebook_path",
}
LEADING_FOLDERS = re.compile(r"[^*?\[{]*/(?=.)")
"""Matches the folders that a glob names before its first wildcard."""


def path_of(tool: str, input: Mapping[str, Any], cwd: Path) -> Path | None:
    """The real path of the file that the call names, or of the folder in which its search starts."""
    if tool in ("Glob", "Grep"):
        name = input.get("path") or "."
    else:
        name = input.get(_FILE_FIELDS[tool]) if tool in _FILE_FIELDS else None
    if not name or not isinstance(name, str):
        return None
    if tool == "Glob" and (folders := LEADING_FOLDERS.match(str(input.get("pattern")))):
        name = str(Path(name, folders[0]))
    try:
        return Path(os.path.realpath(cwd / os.path.expanduser(name)))  # noqa: PTH111 (pathlib's raises for ~typo)
    except ValueError:  # No file can have this name, which may hold a NUL.
        return None
