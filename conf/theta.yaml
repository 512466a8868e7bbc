defaults:
  - model
  - input: default
  - _self_

input:
  alignment: null  # not needed with input.gene_trees
threads: null      # all cores that the process may use
cache: null        # a folder in which to keep the prepared inputs and the estimate, for a run to share
out: theta
