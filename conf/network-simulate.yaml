input:
  network: ???           # in rich or extended Newick, with lengths in mutations per site
  species_map: null      # lines of individual<TAB>species, in place of `individuals`
theta: null              # one theta for all edges, in place of the network's own
individuals: 1           # of each species
sites: 10000
sites_per_tree: 1        # so many consecutive sites share a gene tree
pi0: 0.5                 # the stationary frequency of allele 0
ploidy: null             # 1 or 2; by default 1, or 2 for dominant markers
dominant: null           # 0 or 1, the state that a heterozygote shows
polymorphic_only: false  # true keeps drawing until there are `sites` polymorphic ones
seed: 1
out: simulated
overwrite: false
