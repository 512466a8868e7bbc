# How Bayes factors become calls. Changing these needs no new sampling.
calls:
  log_bf1: 5.0   # best_model is M1 if log_bf1 and log_bf2 are both above their cutoffs,
  log_bf2: 0.0
  log_bf3: 5.0   # else M2 if log_bf3 is above its cutoff, else M0
  q_value: 0.05  # the false-discovery rate at which the report counts discoveries
