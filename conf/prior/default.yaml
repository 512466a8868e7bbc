alpha: {a: 1.0, b: 1.0}  # Beta: background to conserved
beta: {a: 1.0, b: 1.0}   # Beta: conserved to accelerated, on a free branch
beta2: {a: 1.0, b: 1.0}  # Beta: accelerated back to conserved
reversal: false          # false is Dollo: an acceleration passes to all descendants, and beta2 is unused
r1: {shape: 5.0, scale: 0.04, lower: 0.0, upper: 1.0}   # Gamma, cut: the conserved rate
r2: {shape: 10.0, scale: 0.2, lower: 0.6, upper: .inf}  # Gamma, cut: the accelerated rate
pi: {a: 10.0, b: 10.0}   # Beta: twice the frequency of A, in gt mode
deleted_weight: 1.0  # below 1: a deleted element is evidence against conservation
