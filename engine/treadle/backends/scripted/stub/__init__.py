"""A script, served on loopback in the API dialect of a real CLI or client."""
