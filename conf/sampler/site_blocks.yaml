# The ladder of the PhyloAcc-GT paper: a growing prefix of equal blocks of sites.
defaults:
  - default
  - _self_

site_blocks: 10
