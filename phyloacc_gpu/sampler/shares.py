"""How a locus's sweeps are shared among the rungs and the models."""

import functools

import numpy as np

from phyloacc_gpu.model.hypotheses import M0
from phyloacc_gpu.sampler.evidence import Array
from phyloacc_gpu.sampler.precision import Need

POSTERIOR_SHARE = {Need.EVIDENCE: 0.25, Need.BAYES_FACTORS: 0.35, Need.DRAWS: 0.9, Need.NOTHING: 0.35}
"""The part of all sweeps that is set aside for the last rung."""


@functools.cache
def shares_of_cells(rungs: int, models: tuple[int, ...], need: Need, is_sated: tuple[bool, ...]) -> Array:
    """The part of all sweeps that each rung and model should get.

    M0 is the shortest way down to the prior, so the others need less time on the low rungs. The last rung gives the
    draws, and alone settles a null locus's Bayes factors. Once only those are wanting, effort moves up.
    """
    height = np.linspace(0, 1, rungs)[:, None]
    shares = np.where(np.equal(models, M0), 1, 0.3 + 0.7 * height) / np.where(is_sated, 5, 1)
    if need == Need.BAYES_FACTORS:
        shares *= 0.15 + height**2
    shares *= (1 - POSTERIOR_SHARE[need]) / shares.sum()
    shares[-1] += POSTERIOR_SHARE[need] * shares[-1] / shares[-1].sum()
    return shares
