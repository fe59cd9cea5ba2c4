"""For testing plugins: scripts in place of a model, a fake clock, and what the pytest fixture gives."""

from treadle.backends.script import Call, Fail, Hang, Say
from treadle.testing.clock import FakeClock
from treadle.testing.harness import Harness

__all__ = ["Call", "Fail", "FakeClock", "Hang", "Harness", "Say"]
