# PhyloAcc-GT's defaults. They differ from ours in letting an acceleration reverse.
reversal: true
deleted_weight: 0.5
