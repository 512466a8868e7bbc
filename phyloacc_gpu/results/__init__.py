"""What a run leaves behind: the HDF5 store, and the calls, tables, report and figures made from it."""
