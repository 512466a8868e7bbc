# The ladder of the PhyloAcc-GT paper: a growing prefix of equal blocks of sites.
site_blocks: 10
