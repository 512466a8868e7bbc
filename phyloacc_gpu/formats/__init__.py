"""Files to plain typed objects, and back."""
