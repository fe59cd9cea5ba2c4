"""Backends make an agent think. The lifecycle around them is the same for all."""

from importlib import import_module
from typing import TYPE_CHECKING

from treadle._errors import require_extra
from treadle._tools.spec import ToolSpec
from treadle.backends.acp import Acp, Gemini, Opencode
from treadle.backends.bridge import TOKEN_VARIABLE
from treadle.backends.builtin import Builtin
from treadle.backends.claude import Claude
from treadle.backends.codex import Codex
from treadle.backends.driver.bookmark import Bookmark
from treadle.backends.driver.pipes import Pipes
from treadle.backends.driver.restartable import RestartableCli
from treadle.backends.driver.start import start_cli
from treadle.backends.model_checkup import SUGGESTED_MODELS, model_warnings
from treadle.backends.protocol import Abilities, Backend, BackendError, Conversation, Host

# The bridge's names are left out, so that `import *` works without the extra that they need.
__all__ = [
    "SUGGESTED_MODELS",
    "TOKEN_VARIABLE",
    "Abilities",
    "Acp",
    "Backend",
    "BackendError",
    "Bookmark",
    "Builtin",
    "Claude",
    "Codex",
    "Conversation",
    "Gemini",
    "Host",
    "Opencode",
    "Pipes",
    "RestartableCli",
    "ToolSpec",
    "model_warnings",
    "start_cli",
]

_BRIDGE = {
    "Bridge": "server",
    "BridgeOptions": "server",
    "Endpoint": "http",
    "Relay": "unix",
    "over_http": "http",
    "over_socket": "unix",
}

if TYPE_CHECKING:
    from treadle.backends.bridge.http import Endpoint as Endpoint
    from treadle.backends.bridge.http import over_http as over_http
    from treadle.backends.bridge.server import Bridge as Bridge
    from treadle.backends.bridge.server import BridgeOptions as BridgeOptions
    from treadle.backends.bridge.unix import Relay as Relay
    from treadle.backends.bridge.unix import over_socket as over_socket
else:
    # They are loaded on first use, because the MCP SDK is slow to import.
    def __getattr__(name: str) -> object:
        if name not in _BRIDGE:
            raise AttributeError(f"module 'treadle.backends' has no attribute {name!r}")
        require_extra("mcp", "mcp")
        return getattr(import_module(f"treadle.backends.bridge.{_BRIDGE[name]}"), name)
