"""The parts of the loci's priors that are fitted along with the thetas, since these would take up their misfit.

Larger thetas lengthen the tips' edges, as a larger r1 or an acceleration does. In the root's children they shorten the
edge across the root, which a background root lengthens.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from phyloacc_gpu.common.jit import inlined
from phyloacc_gpu.model.hypotheses import M2
from phyloacc_gpu.model.priors import CutGamma
from phyloacc_gpu.model.problem import Problem
from phyloacc_gpu.sampler.chain import Chain
from phyloacc_gpu.sampler.constants import STAYS_BACKGROUND, Constants

FITTED_PRIORS = 3
"""The log of r1's scale, the log odds of a background root, and those of M2 against M0."""


class LocusPriors(NamedTuple):
    r1_scale: float
    background_share: float
    m2_share: float


def first_position(problem: Problem) -> NDArray[np.float64]:
    return np.array([np.log(problem.priors.r1.scale), *special.logit([0.2, 0.05])])


def priors_at(position: NDArray[np.float64]) -> LocusPriors:
    return LocusPriors(np.exp(position[0]), *special.expit(position[1:]))


def with_r1_scale(problem: Problem, priors: LocusPriors) -> Problem:
    """Its prior is uncut, so that the scale can follow the loci anywhere."""
    return replace(problem, priors=replace(problem.priors, r1=CutGamma(problem.priors.r1.shape, priors.r1_scale)))


def set_root_odds(constants: Constants, priors: LocusPriors) -> None:
    constants.rules["root_log_prior"] = np.log([priors.background_share, 1 - priors.background_share])


@inlined
def set_model_odds(cells: NDArray[np.void], priors: LocusPriors) -> None:
    for cell in cells:
        cell.log_weight = math.log(priors.m2_share if cell.model == M2 else 1 - priors.m2_share)
        cell.share = math.inf  # so that Wang-Landau's steps leave that weight alone


@inlined
def add_scores_of_priors(
    constants: Constants, chain: Chain, model: int, priors: LocusPriors, weight: float, total: NDArray[np.float64]
) -> None:
    is_background = chain.steps[len(chain.steps) - 1] == STAYS_BACKGROUND
    total[0] += weight * (math.exp(chain.core.log_rates[0]) / priors.r1_scale - constants.rate_priors[0].shape)
    total[1] += weight * (is_background - priors.background_share)
    total[2] += weight * ((model == M2) - priors.m2_share)
