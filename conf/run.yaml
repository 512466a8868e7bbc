defaults:
  - model
  - input: default
  - sampler: default
  - calls
  - _self_
  - launcher: null    # local, slurm or slurm_gpu
  - experiment: null  # a sweep: seeds, theta, priors or targets

backend: auto  # auto, cpu or cuda
threads: null  # all cores that the process may use
shards: 1      # the number of parts to cut the run into
shard: null    # the part to run, counted from 0; by default, all
cache: null    # a folder in which to keep the prepared inputs; by default they are deleted when the run is done
out: results
