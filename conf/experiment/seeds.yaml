# @package _global_
# How much of a result is Monte Carlo noise?
hydra:
  sweeper:
    params:
      seed: 1,2,3
