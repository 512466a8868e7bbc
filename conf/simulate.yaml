defaults:
  - model
  - _self_

loci: 100
sites: 200               # a number, or [shortest,longest] for lengths spread evenly on a log scale
states: scenario         # scenario, or M0, M1 or M2 to draw the states from that model's prior
accelerated_share: 0.05  # in a scenario: the share of loci with all target branches accelerated
out: simulated
