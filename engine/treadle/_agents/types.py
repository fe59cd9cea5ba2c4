"""Agent types: `agents/NAME.md` beside a plugin, in Claude Code's format."""

import inspect
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from treadle._errors import SetupError, misspelt_tool, unknown
from treadle._text import read_text

_FRONT_MATTER = re.compile(r"(\s*)---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_KEYS = ("name", "description", "tools", "disallowedTools", "model", "maxTurns", "color")
# An indented key is not more prose: left to YAML, it is an error.
_DESCRIPTION = re.compile(
    rf"^description:[ \t]+(\S.*(?:\n[ \t]+(?!(?:{'|'.join(_KEYS)}):)\S.*)*)", re.MULTILINE
)
_YAML_TEXT = re.compile(r"""[|>][-+\d]*[ \t]*(\n.*)?|".*"\s*|'.*'\s*""", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class AgentType:
    prompt: str
    description: str = ""
    tools: tuple[str, ...] | None = None
    disallowed_tools: tuple[str, ...] = ()
    model: str | None = None
    max_turns: int | None = None


def types_of(plugin_name: str, plugin: object, tools: Collection[str]) -> Iterator[tuple[str, AgentType]]:
    module = plugin if isinstance(plugin, ModuleType) else inspect.getmodule(type(plugin))
    if file := getattr(module, "__file__", None):
        for path in sorted((Path(file).parent / "agents").glob("[!.]*.md")):
            if path.stem.lower() != "readme":
                yield f"{plugin_name}:{path.stem}", read_type(path, tools)


def read_type(path: Path, tools: Collection[str]) -> AgentType:
    if not (parts := _FRONT_MATTER.fullmatch(read_text(path))):
        raise SetupError(f"{path}:1: an agent file starts with front matter between two lines of ---")
    fields: dict[str, Any] = {}
    for line, key, value in _entries(path, parts[1] + "\n" + parts[2]):
        try:
            if key in fields:
                raise ValueError(f"{key} is given twice")
            fields[key] = _value(key, value, tools)
        except ValueError as error:
            raise SetupError(f"{path}:{line}: {error}") from None
    return AgentType(
        prompt=parts[3].strip(),
        description=fields.get("description", ""),
        tools=fields.get("tools"),
        disallowed_tools=fields.get("disallowedTools", ()),
        model=None if fields.get("model") == "inherit" else fields.get("model") or None,
        max_turns=fields.get("maxTurns"),
    )


def _entries(path: Path, text: str) -> Iterator[tuple[int, str, Any]]:
    import yaml

    try:
        loader = yaml.BaseLoader(_DESCRIPTION.sub(_quoted, text))  # This loader leaves every scalar as text.
        root = loader.get_single_node()
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise SetupError(f"{path}:{root.start_mark.line + 1}: front matter is lines of `key: value`")
        for key, value in root.value if root else ():
            yield key.start_mark.line + 1, str(key.value), loader.construct_object(value, deep=True)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise SetupError(f"{path}:{mark.line + 1 if mark else 1}: bad front matter: {cause}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise SetupError(f"{path}: bad front matter: {error}") from None


def _quoted(found: re.Match[str]) -> str:
    """People write descriptions as prose, with colons and hashes that YAML would take for its own."""
    if _YAML_TEXT.fullmatch(found[1]):
        return found[0]
    prose = json.dumps(" ".join(line.strip() for line in found[1].split("\n")), ensure_ascii=False)
    return f"description: {prose}" + "\n" * found[1].count("\n")


def _value(key: str, value: Any, tools: Collection[str]) -> Any:
    if key not in _KEYS:
        raise ValueError(unknown("or unsupported key", key, _KEYS))
    if key in ("tools", "disallowedTools"):
        names = value.replace(",", " ").split() if isinstance(value, str) else value
        if not isinstance(names, list) or not all(
            isinstance(n, str) and re.fullmatch(r"[\w*.-]+", n) for n in names
        ):
            raise ValueError(f"{key} must be plain tool names, such as: Read, Grep")
        for problem in filter(None, (misspelt_tool(name, tools) for name in names)):
            raise ValueError(problem)
        return tuple(names)
    if not isinstance(value, str):
        raise ValueError(f"{key} must be a single value")
    if key == "maxTurns":
        if not re.fullmatch(r"[1-9][0-9]{0,8}", value):
            raise ValueError(f"maxTurns must be a whole number above 0, not {value!r}")
        return int(value)
    return value.strip()
