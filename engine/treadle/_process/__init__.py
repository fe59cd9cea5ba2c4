"""The one process runner, and the sandboxes that it applies."""
