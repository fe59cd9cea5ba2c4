"""Denying tool calls, or asking about them, by rules in Claude Code's syntax."""

from treadle_plugins.rules.plugin import Rules

__all__ = ["Rules"]
