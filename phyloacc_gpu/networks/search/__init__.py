"""The search for the best networks."""
