"""A tool's result as Claude Code's `tool_response`, and a response that a hook has replaced as text."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from treadle_plugins.command_hooks.patches import structured_patch

FILE_TOOLS = ("Read", "Write", "Edit")
_NO_OUTPUT = ("(no output)", "(Bash completed with no output)")
_NOTHING_FOUND = ("No matches found.", "No matches found", "No files found.", "No files found")
_EMPTY_FILE = re.compile(r"\[The file (is empty|ends at line \d+)\.\]|<system-reminder>Warning: .*")
_CUT_SHORT = re.compile(r"\[Only the first \d+ are shown\..*|\(Results are truncated.*")
_NUMBERED = re.compile(r"^(\d+)\t(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Original:
    """A file as it was before the call."""

    exists: bool
    text: str | None
    """None if it is missing or too large."""


def response(tool: str, input: Mapping[str, Any], text: str, original: Original | None) -> object:
    """The engine has only a result's text. Without `original`, the fields that need it are left out."""
    match tool:
        case "Bash":
            # Claude Code too puts both of a command's streams into `stdout`.
            stdout = "" if text in _NO_OUTPUT else text
            return {"stdout": stdout, "stderr": "", "interrupted": False, "isImage": False}
        case "Read":
            return {"type": "text", "file": {"filePath": input.get("file_path"), **_read(text, original)}}
        case "Write":
            return _changed(input) | _written(str(input.get("content", "")), original)
        case "Edit":
            return _changed(input) | _edited(input, original)
        case "Glob" | "Grep":
            return _found(tool, input, text)
        case "WebFetch":
            return {"url": input.get("url"), "result": text}
        case "Agent":
            return {"status": "completed", "content": [{"type": "text", "text": text}]}
    return [{"type": "text", "text": text}]


def replaced_text(text: str, replacement: object) -> str:
    """What the model reads in place of `text`."""
    match replacement:
        case {"file": {"content": str(content)} as file} if numbered := [*_NUMBERED.finditer(text)]:
            first = file.get("startLine")
            lines = enumerate(content.split("\n"), first if isinstance(first, int) else int(numbered[0][1]))
            # What follows the last line tells the model that the file goes on.
            return "\n".join(f"{number}\t{line}" for number, line in lines) + text[numbered[-1].end() :]
    return _text_of(replacement)


def _text_of(response: object) -> str:
    match response:
        case str():
            return response
        case {"stdout": str(out), "stderr": str(err)}:
            return "\n".join(filter(None, (out, err)))
        case {"stdout": inner} | {"file": inner} | {"content": inner} | {"text": inner}:
            return _text_of(inner)
        case {"filenames": inner} | {"result": inner}:
            return _text_of(inner)
        case list():
            return "\n".join(map(_text_of, response))
    return json.dumps(response, ensure_ascii=False)


def _read(text: str, original: Original | None) -> dict[str, Any]:
    # The content comes from the result and not from the file, so that what a plugin has masked stays masked.
    numbered = _NUMBERED.findall(text)
    first = int(numbered[0][0]) if numbered else 1
    lines = [line for _, line in numbered] or ([] if _EMPTY_FILE.fullmatch(text) else text.split("\n"))
    total = {}
    if original and original.text is not None:
        total = {"totalLines": original.text.count("\n") + 1}
        # Claude Code counts the nothing after a file's last newline as a line.
        if original.text.endswith("\n") and first + len(lines) == total["totalLines"]:
            lines.append("")
    return {"content": "\n".join(lines), "numLines": len(lines), "startLine": first, **total}


def _changed(input: Mapping[str, Any]) -> dict[str, Any]:
    # Claude Code no longer sends `success`, but hooks that were written from its older manual test for it.
    return {"filePath": input.get("file_path"), "userModified": False, "success": True}


def _written(content: str, original: Original | None) -> dict[str, Any]:
    if original is None:
        return {"content": content}
    return {
        "type": "update" if original.exists else "create",
        "content": content,
        "structuredPatch": [] if original.text is None else structured_patch(original.text, content),
        "originalFile": original.text,
    }


def _edited(input: Mapping[str, Any], original: Original | None) -> dict[str, Any]:
    old, new = str(input.get("old_string", "")), str(input.get("new_string", ""))
    everywhere = bool(input.get("replace_all"))
    fields = {"oldString": old, "newString": new, "replaceAll": everywhere}
    if original is None:
        return fields
    before = original.text if original.exists else ""
    if before is None:
        return {**fields, "originalFile": None, "structuredPatch": []}
    after = before.replace(old, new, -1 if everywhere else 1)
    return {**fields, "originalFile": before, "structuredPatch": structured_patch(before, after)}


def _found(tool: str, input: Mapping[str, Any], text: str) -> dict[str, Any]:
    shown = [] if text in _NOTHING_FOUND else text.splitlines()
    lines = [line for line in shown if not _CUT_SHORT.fullmatch(line)]
    if tool == "Glob":
        return {"filenames": lines, "numFiles": len(lines), "truncated": lines != shown}
    mode, content = input.get("output_mode") or "files_with_matches", "\n".join(lines)
    if mode == "content":
        return {"mode": mode, "numFiles": 0, "filenames": [], "content": content, "numLines": len(lines)}
    if mode == "count":
        total = sum(map(int, re.findall(r"(?m)(?:^|:)(\d+)$", content)))
        counts = {"numFiles": len(lines), "numMatches": total}
        return {"mode": mode, "filenames": [], "content": content, **counts}
    return {"mode": mode, "filenames": lines, "numFiles": len(lines)}
