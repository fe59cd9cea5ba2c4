"""The tools that the engine runs itself: Bash, the file tools, and those that plugins offer."""
