# PhyloAcc-ST's defaults: conservation is gained readily, and lost or regained rarely.
alpha: {a: 3.0, b: 1.0}
beta: {a: 1.0, b: 9.0}
beta2: {a: 1.0, b: 9.0}
reversal: true
deleted_weight: 0.01
