"""Tells a person when the factory needs them."""

from treadle_plugins.notify.plugin import Notify

__all__ = ["Notify"]
