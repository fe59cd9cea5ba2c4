"""Makes a task wait for a person if it changes what judges it."""

from treadle_plugins.protect.plugin import Protect

__all__ = ["Protect"]
