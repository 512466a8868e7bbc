"""The posterior of the base composition, from the steps that the chains tried.

A chain tries one step in a cycle, which leaves too few distinct values for an interval. But every step, kept or not,
measures how the log-likelihood changes. That is close to

    weak x log(pi_A) + strong x log(pi_C),

where `weak` and `strong` count the bases that arose independently, at the root or by substitution. Least squares over
the steps gives both counts, and the prior is then weighted by that likelihood on its own grid.
"""

import math

import numpy as np
from numpy.typing import NDArray

from phyloacc_gpu.common.arrays import Doubles, Floats
from phyloacc_gpu.common.jit import Record, compiled, inlined
from phyloacc_gpu.sampler.constants import MODELS, Constants

LEAST_WEIGHT = 1e-3
"""Of a step, for any model. One that the chains have hardly visited then borrows from the others."""


@inlined
def count_step(spectra: NDArray[np.void], core: Record, chances: Doubles, sums: NDArray[np.void]) -> None:
    """The step that the chain tried last, if it was under the whole likelihood. The other two are by model."""
    before, after = spectra[core.old_composition].frequencies, spectra[core.tried_composition].frequencies
    weak, strong, gain = math.log(after[0] / before[0]), math.log(after[1] / before[1]), core.composition_gain
    for model in range(MODELS):
        own, weight = sums[model], (chances[model] + LEAST_WEIGHT) * (core.power == 1)
        own.ww += weight * weak * weak
        own.ws += weight * weak * strong
        own.ss += weight * strong * strong
        own.wg += weight * weak * gain
        own.sg += weight * strong * gain


@inlined
def _log_posterior(constants: Constants, index: int, weak: float, strong: float) -> float:
    """Of one point of the grid, up to a constant."""
    frequencies = constants.spectra[index].frequencies
    loglik = weak * math.log(frequencies[0]) + strong * math.log(frequencies[1])
    return float(constants.composition_log_prior[index] + loglik)


@compiled
def likeliest_composition(constants: Constants, weak: float, strong: float) -> int:
    best, largest = 0, -math.inf
    for index in range(len(constants.spectra)):
        merit = _log_posterior(constants, index, weak, strong)
        if merit > largest:
            best, largest = index, merit
    return best


@inlined
def describe_composition(
    constants: Constants, sums: Record, quantiles: tuple[float, ...], cumulative: Floats, statistics: Floats
) -> None:
    """The mean of pi_A, and then its quantiles. `cumulative` is scratch space, for each point of the grid."""
    determinant = sums.ww * sums.ss - sums.ws**2
    weak = strong = total = moment = 0.0
    if determinant > 0:
        weak = max((sums.wg * sums.ss - sums.sg * sums.ws) / determinant, 0.0)
        strong = max((sums.sg * sums.ww - sums.wg * sums.ws) / determinant, 0.0)
    largest = _log_posterior(constants, likeliest_composition(constants, weak, strong), weak, strong)
    for index in range(len(constants.spectra)):
        mass = math.exp(_log_posterior(constants, index, weak, strong) - largest)
        cumulative[index] = total = total + mass
        moment += mass * constants.spectra[index].frequencies[0]
    statistics[0] = moment / total
    for column, quantile in enumerate(quantiles):
        index = 0
        while cumulative[index] < quantile * total:
            index += 1
        statistics[1 + column] = constants.spectra[index].frequencies[0]
