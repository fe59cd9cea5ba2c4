"""How a tool is described to a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    name: str
    description: str
    schema: Mapping[str, Any]
    """JSON Schema for the input."""
