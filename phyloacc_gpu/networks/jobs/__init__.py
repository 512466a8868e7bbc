"""The network commands' work, from the input files to an output folder."""
