"""The factory's commands."""
