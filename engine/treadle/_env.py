"""`api.env`: the session's layer over the process's environment."""

import os
from collections.abc import Mapping
from typing import TypeVar, overload

T = TypeVar("T")


class Env:
    def __init__(self, initial: Mapping[str, str | None]) -> None:
        self._layer: dict[str, str | None] = {}
        for name, value in initial.items():
            if value is None:
                self.unset(name)
            else:
                self.set(name, value)

    @overload
    def get(self, name: str) -> str | None: ...
    @overload
    def get(self, name: str, default: T) -> str | T: ...
    def get(self, name: str, default: object = None) -> object:
        value = self._layer[name] if name in self._layer else os.environ.get(name)
        return default if value is None else value

    def set(self, name: str, value: str) -> None:
        if not isinstance(value, str):
            raise TypeError(f"the value of {name} must be text, not {type(value).__name__}")
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"{name!r} cannot be set: a name has no '=', and no part has a NUL")
        self._layer[name] = value

    def unset(self, name: str) -> None:
        self._layer[name] = None

    def all(self, *, inherit: bool = True) -> dict[str, str]:
        """A copy of every variable. Without `inherit`, only of those that this session set."""
        merged = {**os.environ, **self._layer} if inherit else self._layer
        return {name: value for name, value in merged.items() if value is not None}
