"""What a task is, how its state changes, and the words for that. No I/O but reading a list."""
