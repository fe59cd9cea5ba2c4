"""The real Claude Code CLI, through its SDK."""

from treadle.backends.claude.backend import Claude

__all__ = ["Claude"]
