# @package _global_
# Processes on this machine, which share its cores.
defaults:
  - override /hydra/launcher: joblib

launcher:
  name: local
  jobs: null  # the most that run at once; by default, the number of cores

hydra:
  launcher:
    n_jobs: ${launcher.jobs}
    batch_size: 1
