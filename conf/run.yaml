defaults:
  - model
  - sampler: default
  - _self_

input:
  alignment: ???  # FASTA, plain or gzipped
  bed: null       # the loci's columns; without it, the alignment is one locus
  ids: null       # the names of the loci to run, as a list or a file
backend: auto     # auto, cpu or cuda
threads: null     # all cores that the process may use
out: results
