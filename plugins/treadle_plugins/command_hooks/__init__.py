"""Runs the command hooks of Claude Code's settings files and plugins, on every backend."""

from treadle_plugins.command_hooks.plugin import CommandHooks

__all__ = ["CommandHooks"]
