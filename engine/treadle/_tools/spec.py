"""How a tool is described to a model, and how it shows hooks its output."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

BeforeCut = Callable[[str], Awaitable[str]]
"""Passes output through `model.read` while it is whole, since no hook would know half of a secret."""


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    name: str
    description: str
    schema: Mapping[str, Any]
    """JSON Schema for the input."""
