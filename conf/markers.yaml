# The markers and their model, which network-score and network-search share.
# Null leaves a key to the file's PhyloNet block, if it has one, and then to what is said here.
input:
  markers: ???                # NEXUS, VCF or FASTA, plain or compressed
  species_map: null           # lines of individual<TAB>species; without it, each individual is a species
likelihood: null              # pseudo (the default), or full
pi0: null                     # the stationary frequency of allele 0; by default its share, or 0.5 if that may come from naming
ploidy: null                  # 1 or 2; by default, 2 if the data have heterozygotes or are dominant
dominant: null                # for AFLPs and the like: 0 or 1, the state that a heterozygote shows
polymorphic_only: null        # true conditions on polymorphism; by default, true if constant sites are lacking
drop_incomplete_sites: false  # true drops a site where a species has no data, as PhyloNet does
max_copies: null              # average the pseudo-likelihood over draws of so many gene copies; a search takes all that it can afford
