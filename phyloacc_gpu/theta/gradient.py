"""The gradient of a locus's log-likelihood in the log thetas, from a chain at its posterior.

It is the posterior mean of the coalescent's score, which in each branch is the hazard less the coalescences. But the
score has a variance of about 1 however little the locus says, and that drowns the gradient where thetas are small.

A lineage's own part of the score has a mean of 0 if it coalesces again under the prior. So its posterior mean is that
of the change which such a proposal makes, times tanh of half the change in the log-likelihood. That is small where the
sequences care little. The lineages' parts add up to twice the score.
"""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.jit import entry_point, inlined
from phyloacc_gpu.drivers.threaded import run_round
from phyloacc_gpu.likelihood.cpu import Workspace, rescore, revert
from phyloacc_gpu.likelihood.interface import NONE
from phyloacc_gpu.sampler.chain import RECOALESCE, REGRAFT, Chain, chain_in
from phyloacc_gpu.sampler.gene_moves import recoalesce
from phyloacc_gpu.sampler.step import decide
from phyloacc_gpu.theta.priors import FITTED_PRIORS, LocusPriors, add_scores_of_priors, set_priors


@entry_point
def mean_gradient(
    pool: Chain, work: Workspace, rates: NDArray[np.float64], priors: LocusPriors, settling: int, sweeps: int
) -> NDArray[np.float64]:
    """For each branch, which has its rate of coalescence in `rates`, and then for the priors.

    `pool` holds one chain, with one rung, whose own sweeps make no recoalescences.
    """
    chain, loglik, total = chain_in(pool, 0), np.zeros(1), np.zeros(len(rates) + FITTED_PRIORS)
    set_priors(chain, priors)
    for index in range(len(rates)):
        chain.branches[index].coalescence_rate = rates[index]
    chain.core.typical_wait = (1 / rates[rates > 0]).mean()
    regrafts = chain.rungs[0].repeats[REGRAFT]
    for sweep in range(-settling, sweeps):
        # The states get the first chance at a fast branch. A regraft would explain it by a deep coalescence, and stick.
        chain.rungs[0].repeats[REGRAFT] = regrafts if sweep >= -settling // 2 else 0
        chain.core.sweeps_left = 1
        run_round(pool, work, loglik)
        if sweep >= 0:
            add_scores_of_priors(chain, priors, total[len(rates) :])
        chain.core.move = RECOALESCE
        for _ in range(len(chain.genes)):
            if recoalesce(chain):
                flipped = rescore(work, chain.request, chain.edges, loglik)
                if sweep >= 0:
                    _add_change_of_score(chain, math.tanh((loglik[0] - chain.core.loglik[0]) / 2) / 2, total)
                if not decide(chain, loglik):
                    revert(work, flipped)
    return total / sweeps


@inlined
def _add_change_of_score(chain: Chain, weight: float, total: NDArray[np.float64]) -> None:
    """A lineage has just moved. Between its two places, it gains or loses a hazard against every other lineage."""
    old, new = chain.core.old_place, chain.genes[chain.edges[chain.core.node].parent]
    total[old.branch] += weight
    total[new.branch] -= weight
    has_risen = new.height > old.height
    height, highest = min(old.height, new.height), max(old.height, new.height)
    index = min(old.branch, new.branch)
    while height < highest:
        branch = chain.branches[index]
        others, event = branch.entering - int(has_risen), branch.first_event
        while height < min(highest, branch.top):
            end = min(highest, branch.top if event == NONE else chain.genes[event].height)
            if end > height:
                total[index] += (weight if has_risen else -weight) * others * branch.coalescence_rate * (end - height)
                height = end
            if event != NONE:
                others, event = others - 1, chain.genes[event].next_event
        index = branch.parent
