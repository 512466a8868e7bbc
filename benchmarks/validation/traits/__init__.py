"""Studies of the test of traits. They fit their loci through the Python interface, as a user would."""
