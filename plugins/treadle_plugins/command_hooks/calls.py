"""Tool calls and their results in the form that a Claude Code hook expects, and back."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from treadle import Sandbox, ToolCall

_PATHS = ("file_path", "notebook_path")


def described(call: ToolCall, sandbox: Sandbox) -> dict[str, Any]:
    """Hooks match on absolute paths, and on `mcp__SERVER__TOOL` for an MCP server's tools."""
    input = dict(call.input)
    for key in _PATHS:
        if isinstance(given := input.get(key), str) and "\0" not in given:
            path = Path(os.path.normpath(call.cwd / os.path.expanduser(given)))  # noqa: PTH111
            input[key] = str(sandbox.inside(path) or path)
    prefix = "mcp__" if "__" in call.tool and not call.tool.startswith("mcp__") else ""
    return {"tool_name": prefix + call.tool, "tool_input": input, "tool_use_id": call.call_id}


def on_the_host(input: Mapping[str, Any], sandbox: Sandbox) -> dict[str, Any]:
    """An input that a hook has written, perhaps inside a container."""
    paths = {key: Path(input[key]) for key in _PATHS if isinstance(input.get(key), str)}
    return {**input, **{key: str(sandbox.outside(path) or path) for key, path in paths.items()}}


def response(tool: str, input: Mapping[str, Any], text: str) -> object:
    """A result as `tool_response`. The engine has only its text."""
    match tool:
        case "Bash":
            return {"stdout": text, "stderr": "", "interrupted": False, "isImage": False}
        case "Read":
            return {"type": "text", "file": {"filePath": input.get("file_path"), "content": text}}
        case "Write" | "Edit":
            return {"filePath": input.get("file_path"), "success": True}
        case "Glob" | "Grep":
            return {"content": text, "filenames": text.splitlines()}
    return [{"type": "text", "text": text}]


def text_of(response: object) -> str:
    """The text of a `tool_response` that a hook has replaced."""
    match response:
        case str():
            return response
        case {"stdout": str(out), "stderr": str(err)}:
            return "\n".join(filter(None, (out, err)))
        case {"stdout": inner} | {"file": inner} | {"content": inner} | {"text": inner}:
            return text_of(inner)
        case list():
            return "\n".join(map(text_of, response))
    return json.dumps(response, ensure_ascii=False)
