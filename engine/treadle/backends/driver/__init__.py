"""What every backend that drives a CLI needs, whichever protocol that CLI speaks."""
