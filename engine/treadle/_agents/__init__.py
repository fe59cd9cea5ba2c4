"""An agent's life, written once for every backend."""
