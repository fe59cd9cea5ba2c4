"""How to reach one server: its table of options, checked, and with its variables filled in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from treadle import Api, SetupError

_KEYS = {"command": ("command", "env", "cwd"), "url": ("url", "headers")}
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SHORTEST_SECRET = 8


@dataclass(frozen=True, kw_only=True)
class Address:
    command: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


def read_address(api: Api, name: str, table: Mapping[str, Any]) -> Address:
    try:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*(_[A-Za-z0-9-]+)*", name):
            raise ValueError("a name starts with a letter, and has only letters, digits, - and single _")
        _check_keys(table)
        return Address(**{key: _value(api, key, value) for key, value in table.items()})
    except ValueError as error:
        raise SetupError(f"mcp-servers, server {name}: {error}") from None


def _check_keys(table: Mapping[str, Any]) -> None:
    kinds = [kind for kind in _KEYS if kind in table]
    valid = _KEYS[kinds[0]] if len(kinds) == 1 else sum(_KEYS.values(), ())
    for key in table:
        if key not in valid:
            near = get_close_matches(key, valid, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(valid)}."
            raise ValueError(f"unknown option {key!r}. {hint}")
    if len(kinds) != 1:
        raise ValueError("give either `command` or `url`")


def _value(api: Api, key: str, value: object) -> Any:
    def filled(text: object) -> str:
        if not isinstance(text, str):
            raise ValueError(f"{key} takes text, not {text!r}")
        return _VARIABLE.sub(variable, text)

    def variable(found: re.Match[str]) -> str:
        if (text := api.env.get(found[1])) is None:
            raise ValueError(f"{key} needs the variable {found[1]}, which is not set")
        if key == "headers" and len(text) >= _SHORTEST_SECRET:
            api.redact(text)
        return text

    if key == "command":
        if not isinstance(value, list | tuple) or not value:
            raise ValueError('command is a list of words, and no shell runs: ["python", "server.py"]')
        return [*map(filled, value)]
    if key in ("env", "headers"):
        if not isinstance(value, Mapping):
            raise ValueError(f'{key} is a table, such as {{ NAME = "value" }}')
        return {name: filled(text) for name, text in value.items()}
    if key == "url" and not filled(value).startswith(("http://", "https://")):
        raise ValueError("url must start with http:// or https://")
    return filled(value)
