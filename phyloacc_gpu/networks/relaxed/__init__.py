"""The distances between species, fitted with a length of its own for every edge, and the test of a reticulation."""
