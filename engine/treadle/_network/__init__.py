"""A private loopback for each agent and command under a network list, and the proxy that leads out of it."""
