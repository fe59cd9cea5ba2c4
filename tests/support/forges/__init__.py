"""A real Gitea and a checked fake of GitHub, each with the same things that people do on it."""
