# @package _global_
# PhyloAcc's filters, with those of its --filter.
filter:
  min_sites: 50
  min_informative_sites: 1
  gappy_columns: 0.5
  gappy_species: 0.5
  conserved_deleted: 0.8
