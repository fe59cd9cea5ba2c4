"""Keeps each agent in its slot, and away from secrets."""

from treadle_plugins.slot_guard.plugin import SlotGuard, slot_of

__all__ = ["SlotGuard", "slot_of"]
