# @package _global_
# As `slurm`, with GPUs. A job that finds none stops, so that it does not spend a GPU node's time on its CPU.
defaults:
  - slurm
  - _self_

launcher:
  name: slurm_gpu
  gpus: 1          # per job: a number, or a type and a number, as in a100:2
  cpus: 16         # the host's threads propose the moves that the GPU scores
  memory_gb: 16
backend: cuda

hydra:
  launcher:
    gres: gpu:${launcher.gpus}
