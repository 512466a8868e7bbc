"""What both jobs need: files, output folders, Numba, GPU access, errors and messages."""
