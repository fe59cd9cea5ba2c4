"""The engine's tools, as Codex takes them."""

import re
import zlib
from typing import Any

from treadle.backends.protocol import Host

_USABLE = re.compile(r"(?!mcp(__|$))[A-Za-z0-9_-]{1,64}")


class Tools:
    """Owns the name under which each tool is offered. Hooks and records keep its true one."""

    def __init__(self, host: Host) -> None:
        self._specs = {offered_name(spec.name): spec for spec in host.tools(engine=True)}

    @property
    def offered(self) -> list[dict[str, Any]]:
        return [
            {
                "type": "function",
                "name": name,
                "description": spec.description,
                "inputSchema": {**spec.schema},
            }
            for name, spec in self._specs.items()
        ]

    def true_name(self, offered: str) -> str:
        return self._specs[offered].name if offered in self._specs else offered


def offered_name(tool: str) -> str:
    """Codex keeps the prefix `mcp__` for itself, and the API takes 64 plain characters."""
    if _USABLE.fullmatch(tool):
        return tool
    return f"tool_{re.sub(r'[^A-Za-z0-9_-]', '_', tool)[:50]}_{zlib.crc32(tool.encode()):08x}"
