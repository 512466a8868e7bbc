"""What a run leaves behind: the HDF5 store and the table of loci."""
