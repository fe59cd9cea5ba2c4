"""Codex's app server, with its own tools off and the engine's as dynamic tools."""

from treadle.backends.codex.backend import Codex

__all__ = ["Codex"]
