"""Population sizes, from any source."""
