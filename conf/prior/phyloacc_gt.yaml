# PhyloAcc-GT's defaults. They differ from ours in letting an acceleration reverse.
defaults:
  - default
  - _self_

reversal: true
deleted_weight: 0.5
