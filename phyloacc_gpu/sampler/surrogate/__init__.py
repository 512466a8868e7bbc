"""A stand-in for the posterior of states and rates given a gene tree, which can be summed exactly and drawn from.

If the edges' profiles are taken as independent, the states form a hidden Markov tree. It is summed on a small grid of
the rates and the switch probabilities. A surrogate only proposes: every draw is weighted by the exact likelihood.
"""
