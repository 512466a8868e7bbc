"""Measurements of speed and of accuracy. Run them from the checkout with `python -m benchmarks.NAME`."""
