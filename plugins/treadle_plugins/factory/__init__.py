"""The factory: tasks in, gated commits out."""
