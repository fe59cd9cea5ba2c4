"""Treadle: a hook engine for coding agents that work unattended."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from treadle._public import *  # noqa: F403
else:
    # Names are loaded on first use, so that `treadle --help` and every pytest start stay quick.
    def __getattr__(name: str) -> object:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module 'treadle' has no attribute {name!r}")
        public = import_module("treadle._public")
        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module 'treadle' has no attribute {name!r}")
        return getattr(public, name)

    def __dir__() -> list[str]:
        return list(import_module("treadle._public").__all__)
