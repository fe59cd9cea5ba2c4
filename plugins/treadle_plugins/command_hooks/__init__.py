"""Runs the command hooks of a Claude Code `settings.json`, on every backend."""

from treadle_plugins.command_hooks.plugin import CommandHooks

__all__ = ["CommandHooks"]
