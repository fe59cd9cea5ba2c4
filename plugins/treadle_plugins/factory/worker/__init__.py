"""The loop, and the jobs that it runs."""
