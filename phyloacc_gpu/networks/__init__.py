"""Species networks from bi-allelic markers."""
