"""The neutral model: fitting it to neutral sites, and checking its scale against the loci."""
