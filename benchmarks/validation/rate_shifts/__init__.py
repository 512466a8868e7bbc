"""Studies of the rate-shift model: its calibration, and the simulations of the PhyloAcc-GT paper."""
