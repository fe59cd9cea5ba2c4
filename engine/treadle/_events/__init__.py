"""The vocabulary that every layer shares: events, results and the values inside them."""
