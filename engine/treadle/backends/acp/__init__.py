"""Backends for CLIs that speak the Agent Client Protocol."""

from treadle.backends.acp.backend import Acp, Gemini, Opencode

__all__ = ["Acp", "Gemini", "Opencode"]
