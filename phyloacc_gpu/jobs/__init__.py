"""Whole runs: cut into shards, kept as they go, merged, and compared."""
