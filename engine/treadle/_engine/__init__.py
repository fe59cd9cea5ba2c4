"""The engine: it loads plugins, and gives each its API."""
