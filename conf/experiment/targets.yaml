# @package _global_
# Which lineage carries the signal? The names are those of the bundled example: copy this file, and put in your own.
hydra:
  sweeper:
    params:
      species.targets: "[divers],[walkers],[divers,walkers]"
