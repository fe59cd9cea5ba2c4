"""What stands in for a model in tests and probes: a script, and a server that plays it to a real CLI."""
