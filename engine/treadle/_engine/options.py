"""Options: a table from `treadle.toml`, checked against the parameters of a class."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_type_hints

from treadle._annotations import LAZILY, signature
from treadle._errors import SetupError, describe, unknown

T = TypeVar("T")


def build(cls: Callable[..., T], options: Mapping[str, Any], where: str) -> T:
    """`cls(**options)`. Each value is converted to its parameter's type, but never guessed at."""
    parameters = {
        name: p
        for name, p in signature(cls).parameters.items()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    try:
        for name in options:
            if name not in parameters:
                raise SetupError(unknown("option", name, parameters))
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in options:
                raise SetupError(f"the option {name!r} is required")
        hints = get_type_hints(cls, include_extras=True, **LAZILY) if options else {}
        if options and not options.keys() <= hints.keys():
            hints |= get_type_hints(cls.__init__, include_extras=True, **LAZILY)
        return cls(**{name: _convert(name, value, hints.get(name, Any)) for name, value in options.items()})
    except Exception as error:
        raise SetupError(f"{where}: {describe(error)}") from error


def _convert(name: str, value: object, hint: Any) -> Any:
    import pydantic
    import pydantic_core

    if hint is Any:
        return value
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(list[hint], config=config)
    try:
        # Strict JSON takes text for a path and a list for a tuple, but not "3" for 3.
        return adapter.validate_json(pydantic_core.to_json([value]), strict=True, extra="forbid")[0]
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        inside = "".join(
            f".{part}" for part in first["loc"][1:] if str(part).isidentifier() or isinstance(part, int)
        )
        problem = first["msg"].removeprefix("Input ")
        raise SetupError(
            f"the option {name}{inside} {problem[0].lower()}{problem[1:]}, not {first['input']!r:.80}"
        ) from None
