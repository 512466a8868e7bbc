defaults:
  - model
  - input: default
  - sampler: default
  - calls
  - _self_
  - launcher: null    # local, slurm or slurm_gpu
  - experiment: null  # a sweep: seeds, theta, priors or targets

from_phyloacc: null  # a PhyloAcc parameter file or YAML file; keys on the command line win
backend: auto        # auto, cpu or cuda
gpu_sampler: host    # on a GPU, where the chains' moves are proposed: host or device
threads: null        # all cores that the process may use
shards: 1            # the number of parts to cut the run into
shard: null          # the part to run, counted from 0; by default, all
cache: null          # a folder in which to keep the prepared inputs; by default they are deleted when the run is done
out: results
