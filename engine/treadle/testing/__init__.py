"""For testing plugins: scripts in place of a model, and a fake clock."""

from treadle.backends.script import Call, Fail, Hang, Say
from treadle.testing.clock import FakeClock

__all__ = ["Call", "Fail", "FakeClock", "Hang", "Say"]
