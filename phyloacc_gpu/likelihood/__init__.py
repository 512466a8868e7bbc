"""The likelihood of a gene tree: one interface, three backends."""
