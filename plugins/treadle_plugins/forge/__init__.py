"""Issues in, pull requests out, on GitHub and Gitea."""

from treadle_plugins.forge.plugin import Forge

__all__ = ["Forge"]
