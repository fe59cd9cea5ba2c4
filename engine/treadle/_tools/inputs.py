"""What the engine's tools take. The docstrings and descriptions here are what the model reads."""

from collections.abc import Mapping
from inspect import cleandoc
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field

from treadle._errors import TreadleError
from treadle._tools.spec import ToolSpec
from treadle._tools.validation import listed_faults

FilePath = Annotated[str, Field(min_length=1, description="Absolute, or relative to the working folder.")]
Count = Annotated[int, Field(ge=0)]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Bash(Input):
    """Run a command in a new bash, in the working folder, and return its output.

    Neither `cd` nor variables carry over. A command that outlasts its timeout moves to the background.
    Background commands are ended when you finish your turn. `kill` may not reach those of another call, so
    start a server that you want to end sooner with `run_in_background`.
    """

    command: str = Field(min_length=1)
    timeout: float = Field(0, ge=0, description="In milliseconds. Usually 120000, and at most 600000.")
    run_in_background: bool = False
    description: str = Field("", description="What the command does, in a few words.")


class Read(Input):
    """Read a text file, with line numbers. The numbers and the tab after them are not part of the file."""

    file_path: FilePath
    offset: Count = Field(1, description="The first line to read.")
    limit: int = Field(2000, ge=1, description="How many lines to read.")


class Write(Input):
    """Create or replace a file, and any folders that it needs."""

    file_path: FilePath
    content: str


class Edit(Input):
    """Replace exact text in a file. `old_string` must occur once, unless `replace_all` is set."""

    file_path: FilePath
    old_string: str
    new_string: str
    replace_all: bool = False


class Glob(Input):
    """List the files whose paths match a pattern such as `src/**/*.{ts,tsx}`.

    The project's own files come first, and among those the newest.
    """

    pattern: str = Field(min_length=1)
    path: str = Field(".", description="The folder to search.")


class Grep(Input):
    """Search files for a regular expression (ripgrep's syntax). Skips binary files and what git ignores."""

    pattern: str = Field(min_length=1)
    path: str = Field(".", description="The file or folder to search.")
    glob: str = Field("", description="Search only the files that match, such as `*.py`.")
    type: str = Field("", description="Search only one of ripgrep's file types, such as `py` or `rust`.")
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches"
    ignore_case: bool = Field(False, alias="-i", description="Ignore case.")
    numbers: bool = Field(True, alias="-n", description="Show line numbers.")
    before: Count = Field(0, alias="-B", description="Lines to show before each match.")
    after: Count = Field(0, alias="-A", description="Lines to show after each match.")
    around: Count = Field(0, alias="-C", description="Lines to show on both sides of each match.")
    context: Count = Field(0, description="The same as `-C`.")
    multiline: bool = Field(False, description="Let a match span lines, and `.` match a newline.")
    head_limit: Count = Field(250, description="The most results to show. 0 is as many as fit.")
    offset: Count = Field(0, description="How many results to skip.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def lines_before(self) -> int:
        return self.before or self.around or self.context

    @computed_field  # type: ignore[prop-decorator]
    @property
    def lines_after(self) -> int:
        return self.after or self.around or self.context


_INPUTS: dict[str, type[Input]] = {cls.__name__: cls for cls in (Bash, Read, Write, Edit, Glob, Grep)}


def _spec(cls: type[Input]) -> ToolSpec:
    schema = cls.model_json_schema()
    del schema["title"]
    for field in schema["properties"].values():
        del field["title"]
    return ToolSpec(name=cls.__name__, description=cleandoc(schema.pop("description")), schema=schema)


SPECS = tuple(map(_spec, _INPUTS.values()))


def parse(tool: str, input: Mapping[str, Any], *, more_fields: bool = False) -> Input:
    """`more_fields` passes over unknown fields, which a CLI's tool of the same name may have."""
    cls = _INPUTS[tool]
    # Some models spell a field that they leave out as null.
    given = {name: value for name, value in input.items() if value is not None}
    try:
        return cls.model_validate(given, extra="ignore" if more_fields else None)
    except ValidationError as error:
        fields = ", ".join(field.alias or name for name, field in cls.model_fields.items())
        raise TreadleError(f"Bad input for {tool} ({listed_faults(error)}). It takes: {fields}.") from None
