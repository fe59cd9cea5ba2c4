"""Backends make an agent think. The lifecycle around them is the same for all."""

from treadle._tools.spec import ToolSpec
from treadle.backends.acp import Acp, Gemini, Opencode
from treadle.backends.builtin import Builtin
from treadle.backends.claude import Claude
from treadle.backends.model_checkup import SUGGESTED_MODELS, model_warnings
from treadle.backends.protocol import Abilities, Backend, BackendError, Conversation, Host

__all__ = [
    "SUGGESTED_MODELS",
    "Abilities",
    "Acp",
    "Backend",
    "BackendError",
    "Builtin",
    "Claude",
    "Conversation",
    "Gemini",
    "Host",
    "Opencode",
    "ToolSpec",
    "model_warnings",
]
