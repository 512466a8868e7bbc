"""The work of each command, from its input files to its output folder, without Hydra."""
