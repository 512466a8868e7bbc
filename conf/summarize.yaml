defaults:
  - model
  - input: default
  - sampler: default
  - _self_

trial_seconds: 10  # how long to fit loci for, to estimate the run's time; 0 leaves that out
backend: auto      # auto, cpu or cuda
threads: null      # all cores that the process may use
cache: null        # a folder in which to keep the prepared inputs, for a run to share
out: summary
