"""Switching the root between background and conserved, while every edge keeps its length.

A survey holds the gene tree still. It cannot switch the root's state if the data fix the lengths of the edges up there,
as they do for a long locus, or a lineage that coalesces deep. So this move also stretches the time in the root's branch
by c = old rate / new rate. The likelihood stays as it is. With n coalescences there, and a total hazard H, the prior of
the gene tree and the Jacobian give the ratio c^n exp(H - cH).
"""

import math

from phyloacc_gpu.common.arrays import Floats
from phyloacc_gpu.common.jit import compiled, inlined
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.model.priors import BACKGROUND, CONSERVED
from phyloacc_gpu.sampler import random
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.constants import (
    ALPHA,
    BETA,
    STAYS_BACKGROUND,
    STAYS_CONSERVED,
    TURNS_CONSERVED,
    TURNS_FAST,
    Constants,
    state_after,
)
from phyloacc_gpu.sampler.weights import switch_log_prior


@compiled
def switch_root(constants: Constants, deletions: Floats, chain: Chain, model: int) -> None:
    """For a chain that holds a draw of this model. Only a root with two conserved children can switch."""
    root, top = chain.branches[len(chain.branches) - 1], constants.species[len(chain.branches) - 1]
    steps = chain.steps
    if state_after(steps[top.left]) != CONSERVED or state_after(steps[top.right]) != CONSERVED:
        return
    was_conserved = steps[len(steps) - 1] != STAYS_BACKGROUND
    rate = 1.0 if was_conserved else chain.branches[top.left].rate
    stretch = root.rate / rate
    log_odds = _log_odds_of_background(constants, chain, model) - deletions[len(deletions) - 1]
    log_ratio = (root.entering - 1) * math.log(stretch) + (1 - stretch) * _hazard_in_root(chain)
    if not random.accepts(chain.core, log_ratio + (log_odds if was_conserved else -log_odds)):
        return
    root.rate, steps[len(steps) - 1] = rate, STAYS_BACKGROUND if was_conserved else STAYS_CONSERVED
    steps[top.left] = steps[top.right] = TURNS_CONSERVED if was_conserved else STAYS_CONSERVED
    event = root.first_event
    while event != NONE:
        gene = chain.genes[event]
        gene.height, event = root.bottom + stretch * (gene.height - root.bottom), gene.next_event


@inlined
def _hazard_in_root(chain: Chain) -> float:
    root = chain.branches[len(chain.branches) - 1]
    pair_time, others, event = 0.0, root.entering - 1, root.first_event
    while event != NONE:  # each coalescence ends as many pairs as it leaves lineages
        pair_time += others * (chain.genes[event].height - root.bottom)
        others, event = others - 1, chain.genes[event].next_event
    return float(pair_time * root.coalescence_rate)


@inlined
def _log_odds_of_background(constants: Constants, chain: Chain, model: int) -> float:
    """By the prior. Below a background root both children turn conserved, and neither passes a chance to turn fast."""
    root, log_gammas = len(chain.branches) - 1, constants.log_gammas
    taken = passed = free_children = 0
    for index in range(root):
        branch, is_free = chain.branches[index], constants.species[index].is_free[model]
        taken += chain.steps[index] == TURNS_FAST
        passed += is_free * (chain.steps[index] == STAYS_CONSERVED and branch.parent != root)
        free_children += is_free * (branch.parent == root)
    root_prior = constants.rules[0].root_log_prior
    background = switch_log_prior(log_gammas, ALPHA, 2, 0) + switch_log_prior(log_gammas, BETA, taken, passed)
    conserved = switch_log_prior(log_gammas, BETA, taken, passed + free_children)
    return float(root_prior[BACKGROUND] + background - root_prior[CONSERVED] - conserved)
