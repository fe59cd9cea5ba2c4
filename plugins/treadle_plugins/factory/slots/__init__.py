"""The clones in which agents and gates work. Git runs in the sandbox here."""
