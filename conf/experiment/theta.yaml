# @package _global_
# Do the calls survive population sizes that are wrong by a factor of two?
hydra:
  sweeper:
    params:
      theta.scale: 0.5,1,2
