"""Keeping the secrets that agents are given out of commits, rows and records."""
