"""Hook dispatch. It knows events and plugins, and nothing of agents."""
