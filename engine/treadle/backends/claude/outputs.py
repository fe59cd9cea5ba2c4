"""The results of the CLI's tools as text, and rewritten text in each tool's own shape."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

REWRITABLE = ("Bash", "Read", "Glob", "Grep", "WebFetch", "Agent")


@dataclass(frozen=True)
class Output:
    text: str
    replaced: Callable[[str], dict[str, Any]]
    whole_in: str | None = None
    """The file that has all of an output that the CLI has cut."""


def output_of(tool: str, response: dict[str, Any]) -> Output | None:
    """None where the CLI makes up the text later, as for an image or a command in the background."""
    match tool, response:
        case "Bash", {"backgroundTaskId": str()} | {"isImage": True}:
            return None
        case "Bash", {"stdout": out, "stderr": err}:
            return Output(
                "\n".join(filter(None, (out, err))),
                lambda text: {"stdout": text, "stderr": "", "interrupted": False},
                response.get("persistedOutputPath"),
            )
        case "Read", {"type": "text", "file": {"content": str(content), "startLine": first} as file} if (
            content
        ):
            return Output(
                "\n".join(f"{number}\t{line}" for number, line in enumerate(content.split("\n"), first)),
                lambda text: {**response, "file": {**file, "content": re.sub(r"(?m)^\d+\t", "", text)}},
            )
        case "Grep", {"content": str(content)}:
            return Output(content, lambda text: {**response, "content": text})
        case "Glob" | "Grep", {"filenames": [_, *_] as names}:
            return Output("\n".join(names), lambda text: {**response, "filenames": text.split("\n")})
        case "WebFetch", {"result": str(result)}:
            return Output(result, lambda text: {**response, "result": text})
        case "Agent", {"content": list(blocks)}:
            return Output(
                text_of(blocks), lambda text: {**response, "content": [{"type": "text", "text": text}]}
            )
    return None


def text_of(content: str | list[dict[str, Any]] | None) -> str:
    if isinstance(content, list):
        return "\n".join(block.get("text", f"[{block.get('type')}]") for block in content)
    return content or ""
