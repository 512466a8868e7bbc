"""The parts of the loci's priors that are fitted along with the thetas, since these would take up their misfit.

Larger thetas lengthen the tips' edges, as a larger r1 or an acceleration does. In the root's children they shorten the
edge across the root, which a background root lengthens.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from phyloacc_gpu.common.jit import inlined
from phyloacc_gpu.model.hypotheses import M0, M1, M2
from phyloacc_gpu.model.priors import BACKGROUND, CONSERVED, CutGamma
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import ALPHA, Chain

FITTED_PRIORS = 3
"""The log of r1's scale, the log odds of a background root, and those of M2 against M0."""


class LocusPriors(NamedTuple):
    r1_scale: float
    background_share: float
    m2_share: float


def with_uncut_r1(problem: Problem) -> Problem:
    """So that its scale can follow the loci anywhere."""
    r1 = problem.priors.r1
    return replace(problem, priors=replace(problem.priors, r1=CutGamma(r1.shape, r1.scale)))


def first_position(problem: Problem) -> NDArray[np.float64]:
    return np.array([np.log(problem.priors.r1.scale), *special.logit([0.2, 0.05])])


def priors_at(position: NDArray[np.float64]) -> LocusPriors:
    return LocusPriors(np.exp(position[0]), *special.expit(position[1:]))


def with_root_odds(log_gammas: NDArray[np.float64], priors: LocusPriors) -> NDArray[np.float64]:
    """The sampler's root has even odds. It is background just if some branch can take the switch `alpha`."""
    table = log_gammas.copy()
    table[ALPHA, 2, 1:] -= special.logit(priors.background_share)
    return table


@inlined
def set_priors(chain: Chain, priors: LocusPriors) -> None:
    chain.core.rate_prior[CONSERVED, 1] = 1 / priors.r1_scale
    log_weight = chain.rungs[0].log_weight
    log_weight[M0], log_weight[M1], log_weight[M2] = np.log1p(-priors.m2_share), -np.inf, np.log(priors.m2_share)


@inlined
def add_scores_of_priors(chain: Chain, priors: LocusPriors, total: NDArray[np.float64]) -> None:
    total[0] += chain.core.rates[CONSERVED] / priors.r1_scale - chain.core.rate_prior[CONSERVED, 0]
    total[1] += (chain.branches[len(chain.branches) - 1].state == BACKGROUND) - priors.background_share
    total[2] += chain.rungs[0].probability[M2] - priors.m2_share
