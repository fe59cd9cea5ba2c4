"""Tools that plugins offer."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints, overload

from treadle._annotations import signature
from treadle._errors import SetupError, describe
from treadle._events.agent import Agent
from treadle._events.results import ToolResult
from treadle._hooks.plugin import functions
from treadle._tools.spec import ToolSpec
from treadle._tools.validation import listed_faults, schema_faults
from treadle._tools.workbench import NAMES

if TYPE_CHECKING:
    from pydantic import BaseModel

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


@dataclass(frozen=True, kw_only=True)
class Tool(ToolSpec):
    """A tool for `api.offer`, when its schema is not known until the session runs."""

    run: Callable[[Agent, Mapping[str, Any]], Awaitable[ToolResult]]
    types: Sequence[str] | None = None
    """The agent types that get it. None is all."""

    def input_problem(self, input: Mapping[str, Any]) -> str | None:
        """Why this input fails the schema, if it does. Neither `tool.check` nor `run` gets such input."""
        faults = schema_faults(self.schema, input)
        return f"Bad input for {self.name}. {faults}" if faults else None


@dataclass(frozen=True, kw_only=True)
class _FunctionTool(Tool):
    """A tool made by `@tool`. Its parameters' types may say more than a JSON Schema can."""

    parameters: "type[BaseModel]"

    def input_problem(self, input: Mapping[str, Any]) -> str | None:
        import pydantic

        try:
            _arguments(self.parameters, input)
        except pydantic.ValidationError as error:
            return f"Bad input for {self.name}. {listed_faults(error)}"
        return None


def _arguments(parameters: "type[BaseModel]", input: Mapping[str, Any]) -> dict[str, Any]:
    import pydantic_core

    return dict(parameters.model_validate_json(pydantic_core.to_json(input)))


@overload
def tool(fn: F, /) -> F: ...
@overload
def tool(*, types: str | Sequence[str] | None = None) -> Callable[[F], F]: ...
def tool(fn: F | None = None, /, *, types: str | Sequence[str] | None = None) -> F | Callable[[F], F]:
    """Offer an async `(api, agent, ...)` to agents, or to those of the given `types`.

    Its docstring describes it, and its other parameters are its schema. It returns text, a `ToolResult`, or
    anything that JSON can hold.
    """

    def mark(fn: F) -> F:
        fn.__treadle_tool__ = (types,) if isinstance(types, str) else types  # type: ignore[attr-defined]
        return fn

    return mark if fn is None else mark(fn)


def tools_of(plugin_name: str, plugin: object, api: Callable[[], object]) -> Iterator[Tool]:
    for name, fn in functions(plugin, "__treadle_tool__"):
        try:
            yield _tool(name, fn, api)
        except Exception as error:
            raise SetupError(f"plugin {plugin_name}, tool {name}: {describe(error)}") from error


def _tool(name: str, fn: Callable[..., Any], api: Callable[[], object]) -> Tool:
    import pydantic
    import pydantic_core

    if not inspect.iscoroutinefunction(fn):
        raise SetupError("it is not async. Make it async: write `async def`.")
    parameters = list(signature(fn).parameters.values())
    if len(parameters) < 2 or any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
        raise SetupError("it must take (api, agent), and then named parameters.")
    parameters = parameters[2:]

    # Only these annotations are resolved: `Api` may be imported for type checkers alone.
    def arguments() -> None: ...

    arguments.__annotations__ = {p.name: Any if p.annotation is p.empty else p.annotation for p in parameters}
    hints = get_type_hints(arguments, inspect.unwrap(fn).__globals__, include_extras=True)
    fields: dict[str, Any] = {
        p.name: (hints[p.name], ... if p.default is p.empty else p.default) for p in parameters
    }
    model = pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)

    async def run(agent: Agent, input: Mapping[str, Any]) -> ToolResult:
        result = await fn(api(), agent, **_arguments(model, input))
        if isinstance(result, ToolResult):
            return result
        if result is None or isinstance(result, str):
            return ToolResult(text="Done." if result is None else result)
        return ToolResult(text=pydantic_core.to_json(result).decode())

    return _FunctionTool(
        parameters=model,
        name=name,
        description=inspect.getdoc(fn) or name,
        schema=model.model_json_schema(),
        run=run,
        types=fn.__treadle_tool__,  # type: ignore[attr-defined]
    )


def add_tool(tools: dict[str, Tool], tool: Tool, plugin_name: str) -> None:
    if tool.name in tools or tool.name in NAMES:
        raise SetupError(f"plugin {plugin_name}: there is already a tool named {tool.name!r}")
    tools[tool.name] = tool
