"""The command line: a Hydra config in, a library call out."""
