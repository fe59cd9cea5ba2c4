"""The two shapes that Claude Code defines: a settings file's hooks, and the JSON that a hook prints."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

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
    # These change nothing where nobody watches a spinner, and in a settings file.
    status_message: str = ""
    once: bool = False


class Group(_Shape):
    matcher: Annotated[str, Field(max_length=10_000)] | None = None
    hooks: list[Handler]


class File(_Shape):
    hooks: dict[str, list[Group]] = {}
    env: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Word | int | bool] = {}
    disable_all_hooks: bool | None = None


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
