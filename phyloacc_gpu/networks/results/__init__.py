"""networks.h5, and the tables and figures of a network."""
