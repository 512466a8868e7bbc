# @package _global_
# Do the calls survive other priors? The accelerated rate's gamma has a mean of 2 or 4, and 1 in 2 or 1 in 10 free
# branches is expected to accelerate.
hydra:
  sweeper:
    params:
      prior.r2.scale: 0.2,0.4
      prior.beta.b: 1,9
