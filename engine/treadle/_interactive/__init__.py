"""`treadle claude`: the Claude Code that a person types in, as an agent of the engine."""
