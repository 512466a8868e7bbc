# What `run` and `simulate` share.
defaults:
  - prior: default
  - _self_

input:
  model: ???             # the neutral model, as phyloFit writes it
  coalescent_tree: null  # the same species in Newick format, with lengths in coalescent units
species:
  targets: []            # tips or named clades; without them, M1 is not fitted
  outgroup: []           # no acceleration may begin on a branch with one of these below it
theta:
  value: null            # one theta for all branches, in place of input.coalescent_tree
mode: gt                 # gt: gene trees vary under the coalescent; st: they are the species tree
seed: 1
overwrite: false
