"""Tools that plugins offer."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints, overload

from treadle._annotations import signature
from treadle._errors import SetupError, describe
from treadle._events.agent import Agent
from treadle._events.results import ToolResult
from treadle._hooks.plugin import functions
from treadle._tools.spec import ToolSpec
from treadle._tools.workbench import NAMES

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


@dataclass(frozen=True, kw_only=True)
class Tool(ToolSpec):
    """A tool for `api.offer`, when its schema is not known until the session runs."""

    run: Callable[[Agent, Mapping[str, Any]], Awaitable[ToolResult]]
    types: Sequence[str] | None = None
    """The agent types that get it. None is all."""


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
        try:
            given = model.model_validate_json(pydantic_core.to_json(input))
        except pydantic.ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return ToolResult(text=f"Bad input for {name}. {problems}", is_error=True)
        result = await fn(api(), agent, **dict(given))
        if isinstance(result, ToolResult):
            return result
        if result is None or isinstance(result, str):
            return ToolResult(text="Done." if result is None else result)
        return ToolResult(text=pydantic_core.to_json(result).decode())

    return Tool(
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
