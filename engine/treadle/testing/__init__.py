"""For testing plugins: scripts in place of a model, a fake clock, and what the pytest fixture gives."""

from treadle.backends.scripted.script import Call, Cut, Fail, Hang, Refuse, Say
from treadle.testing.clock import FakeClock
from treadle.testing.harness import Harness
from treadle.testing.stand_in import Briefing

__all__ = ["Briefing", "Call", "Cut", "Fail", "FakeClock", "Hang", "Harness", "Refuse", "Say"]
