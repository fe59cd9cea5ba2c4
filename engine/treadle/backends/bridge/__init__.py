"""The bridge: an MCP server through which a CLI calls the engine's and the plugins' tools.

The modules of this package import the MCP SDK, so a backend imports them on first use.
"""

from typing import Literal

NAME = "treadle"
TOKEN_VARIABLE = "TREADLE_BRIDGE_TOKEN"
MAX_MESSAGE = 64 << 20
Transport = Literal["socket", "http"]
