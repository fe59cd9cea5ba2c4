"""The `builtin` backend: a short loop over a script or a model's API, with the engine's tools."""

from treadle.backends.builtin.backend import Builtin

__all__ = ["Builtin"]
