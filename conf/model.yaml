# The model, which every rate-shift command shares.
defaults:
  - prior: default
  - _self_

input:
  model: ???             # the neutral model, as phyloFit writes it, or a table of chromosomes and models
  coalescent_tree: null  # the same species in Newick format, with lengths in coalescent units
  gene_trees: null       # Newick trees, in a file or a folder, to estimate thetas from
species:                 # each is a list, or a file with a name on each line
  targets: []            # tips or named clades; without targets, M1 is not fitted
  target_branches: []    # single branches, without those below them
  outgroup: []           # no acceleration may begin on a branch with one of these below it
theta:
  value: null            # one theta for all branches, in place of a tree or an estimate
  scale: 1.0             # a factor on every theta, to see how much they matter
  loci: 5000             # the most alignments or gene trees to estimate thetas from
mode: gt                 # gt: gene trees vary under the coalescent; st: they are the species tree; adaptive: by sCF
seed: 1
overwrite: false
