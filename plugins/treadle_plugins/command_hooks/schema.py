"""The shapes that Claude Code defines: a file of hooks, a plugin's manifest, and what a hook prints."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from treadle import SetupError, read_text

TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
EVENTS = (*TOOL_EVENTS, "UserPromptSubmit", "Stop", "SubagentStop", "SessionStart", "SessionEnd")

Word = Annotated[str, Field(max_length=100_000, pattern=r"^[^\x00]*$")]
"""Text that fits in one argument of a process."""


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow", alias_generator=to_camel, frozen=True)


class Handler(_Shape):
    type: str
    command: Word = ""
    args: list[Word] | None = None
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False)
    condition: str | None = Field(None, alias="if")
    on_failure: Literal["continue", "block"] = "continue"
    background: bool = Field(False, alias="async")
    async_rewake: bool = False
    shell: str = "bash"
    # Nobody watches a spinner here, and Claude Code too heeds `once` only in a skill.
    status_message: str = ""
    once: bool = False


class Group(_Shape):
    matcher: Annotated[str, Field(max_length=10_000)] | None = None
    hooks: list[Handler]


class File(_Shape):
    hooks: dict[str, list[Group]] = {}
    env: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Word | int | bool] = {}
    disable_all_hooks: bool | None = None


class Manifest(_Shape):
    name: Annotated[str, Field(max_length=200)] = ""
    hooks: Any = None
    """A file's name, the events themselves, or a list of either."""
    user_config: dict[str, Any] = {}


class Specific(_Shape):
    hook_event_name: str
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str = ""
    updated_input: dict[str, Any] | None = None
    updated_tool_output: Any = None
    updated_mcp_tool_output: Any = Field(None, alias="updatedMCPToolOutput")
    additional_context: str = ""


class Output(_Shape):
    go_on: bool = Field(True, alias="continue")
    stop_reason: str = ""
    system_message: str = ""
    decision: Literal["approve", "block"] | None = None
    reason: str = ""
    hook_specific_output: Specific | None = None


Shape = TypeVar("Shape", bound=_Shape)


def read_shape(shape: type[Shape], path: Path) -> Shape:
    """Raises `SetupError`."""
    try:
        parsed = json.loads(read_text(path), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        hint = "JSON has no comments, no comma after a last item, and only straight double quotes."
        raise SetupError(
            f"{path}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}. {hint}"
        ) from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: {error}") from None
    return validated(shape, parsed, path)


def validated(shape: type[Shape], parsed: object, path: Path) -> Shape:
    try:
        return shape.model_validate(parsed)
    except ValidationError as error:
        raise SetupError(f"{path}: {complaint(error)}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1 and (key in EVENTS or key in ("hooks", "matcher", "command")):
            raise ValueError(f"{key!r} occurs twice in one object, so the first would be lost: join them")
    return dict(pairs)


def complaint(error: ValidationError) -> str:
    """The first fault, with its place."""
    first = error.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
    match first["type"]:
        case "missing":
            return f"{place[1:]} is missing"
        case "model_type" | "dict_type":
            wanted = "should be an object"
        case "string_pattern_mismatch":
            wanted = "should be text that a process can be given"
        case _:
            wanted = first["msg"].partition(" ")[2]
    return f"{place[1:] or 'the whole'} {wanted}, not {first['input']!r:.80}"
